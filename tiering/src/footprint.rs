//! Adds up the memory that a runtime's methods and types take. Nothing is counted until somebody asks.

use ilrun_ir::PackedBody;
use ilrun_vm::Runtime;

/// Bytes, as they were asked of the allocator. Methods that can be freed are left out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    /// The IR of every prepared method.
    pub packed_ir: u64,
    /// The IR that the compiler or the collector has asked for, once more.
    pub unpacked_ir: u64,
    pub bytecode: u64,
    pub profiles: u64,
    /// With their signatures, and whether or not they were prepared.
    pub methods: u64,
    pub types: u64,
}

impl Footprint {
    /// It takes time for everything that is loaded.
    pub fn of(runtime: &Runtime) -> Footprint {
        let (methods, types) = (runtime.signature_bytes() as u64, runtime.type_bytes() as u64);
        let mut sum = Footprint { methods, types, ..Footprint::default() };
        for method in runtime.methods() {
            sum.methods += method.bytes() as u64;
            sum.bytecode += ilrun_interp::bytecode_bytes(method) as u64;
            if let Some(body) = PackedBody::of(method) {
                sum.packed_ir += body.packed_bytes() as u64;
                sum.unpacked_ir += body.unpacked_bytes() as u64;
                sum.profiles += body.profile_bytes() as u64;
            }
        }
        sum
    }
}
