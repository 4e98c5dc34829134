//! Refuses a file that is a sound assembly, but was not built to be run here.
//!
//! A reference assembly has a library's API with no code, for compilers to read. A file may also be marked for one
//! processor (ECMA-335 II.25.3.3.1). "Any CPU" is written as 32-bit x86 with only IL and no demand for 32 bits.

use crate::{Error, MappedImage, Result};
use ilrun_metadata::flags::cli::{IL_LIBRARY, IL_ONLY, PREFERS_32_BIT, REQUIRES_32_BIT};
use ilrun_metadata::{Table, Token};

const I386: u16 = 0x14C;
const ARM: u16 = 0x1C4;
const AMD64: u16 = 0x8664;
const ARM64: u16 = 0xAA64;
const THIS_MACHINE: u16 = if cfg!(target_arch = "aarch64") { ARM64 } else { AMD64 };

impl MappedImage {
    pub fn check_runnable(&self) -> Result<()> {
        let (image, name) = (self.image(), self.identity()?.0);
        let failure = |cause| format!("Could not load file or assembly '{name}'. {cause}");
        let manifest = Token::new(Table::Assembly, 1);
        if image.find_attribute(manifest, "System.Runtime.CompilerServices", "ReferenceAssemblyAttribute").is_some() {
            let cause = Error::bad_image("Cannot load a reference assembly for execution.");
            let refusal = Error::bad_image(failure("Reference assemblies cannot be loaded for execution."));
            return Err(refusal.caused_by(cause));
        }
        let flags = image.cli_flags();
        let needs_32_bits = flags & (REQUIRES_32_BIT | PREFERS_32_BIT) == REQUIRES_32_BIT;
        match image.machine() {
            // Of a ReadyToRun image only the IL counts.
            _ if flags & IL_LIBRARY != 0 => Ok(()),
            I386 if flags & IL_ONLY != 0 && !needs_32_bits => Ok(()),
            THIS_MACHINE => Ok(()),
            machine if [I386, ARM, AMD64, ARM64].contains(&machine) => Err(Error::raise(
                "System.IO.FileLoadException",
                failure("The assembly architecture is not compatible with the current process architecture."),
            )),
            machine => Err(Error::bad_image(failure(&format!("It is for an unknown processor, {machine:#x}.")))),
        }
    }
}
