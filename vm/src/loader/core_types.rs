//! Brings up the types of CoreLib that the loader itself needs.
//!
//! They depend on each other in a circle. `Int32` is a struct because its parent is `ValueType`, whose parent `Object`
//! has methods that return an `Int32`. So they come up in three stages:
//!
//! 1. *declare* them all, so that loading any one can already refer to the others;
//! 2. *load* them;
//! 3. *check* the layouts that the runtime relies on, and set the statics that no IL sets.
//!
//! Unsafe code and compiled code read the fields of strings, arrays and type handles at fixed offsets. The third stage is
//! what makes that sound: with a CoreLib that has them elsewhere, no runtime is made.

use super::binder::CORELIB;
use crate::{Assembly, Error, Result, Runtime, StaticPlace, Ty, offsets};
use ilrun_metadata::{Element, Table};
use std::sync::OnceLock;

const MAJOR_VERSION: u16 = 10;

macro_rules! core_types {
    ($($field:ident = $name:literal $(as $element:ident)?,)*) => {
        /// The types of the `System` namespace that the runtime names often.
        pub struct CoreTypes {
            pub corelib: Assembly,
            $(pub $field: Ty,)*
            fields: OnceLock<CoreFields>,
        }

        impl CoreTypes {
            fn declare(corelib: Assembly) -> Result<CoreTypes> {
                Ok(CoreTypes { corelib, $($field: declare(corelib, $name)?,)* fields: OnceLock::new() })
            }

            fn load(&self) -> Result<()> {
                [$(self.$field,)*].into_iter().try_for_each(|ty| ty.load().map(drop))
            }

            /// The type that a one-byte signature stands for.
            #[inline]
            pub fn of_element(&self, element: Element) -> Option<Ty> {
                match element {
                    $($(Element::$element => Some(self.$field),)?)*
                    _ => None,
                }
            }
        }
    };
}

core_types! {
    object = "Object" as Object,
    value_type = "ValueType",
    r#enum = "Enum",
    void = "Void" as Void,
    bool = "Boolean" as Boolean,
    char = "Char" as Char,
    i8 = "SByte" as I1,
    u8 = "Byte" as U1,
    i16 = "Int16" as I2,
    u16 = "UInt16" as U2,
    i32 = "Int32" as I4,
    u32 = "UInt32" as U4,
    i64 = "Int64" as I8,
    u64 = "UInt64" as U8,
    f32 = "Single" as R4,
    f64 = "Double" as R8,
    isize = "IntPtr" as I,
    usize = "UIntPtr" as U,
    string = "String" as String,
    typed_reference = "TypedReference" as TypedByRef,
    array = "Array",
    nullable = "Nullable`1",
    exception = "Exception",
    multicast_delegate = "MulticastDelegate",
    runtime_type = "RuntimeType",
    runtime_type_handle = "RuntimeTypeHandle",
}

/// The offsets of the fields that the runtime reads and writes on hot paths.
pub struct CoreFields {
    pub type_handle: u32,
    /// Where a `RuntimeType` and a delegate have the [keeper](crate::Lifetime::keeper) of what they stand for.
    pub type_keeper: u32,
    pub delegate_keeper: u32,
    pub delegate_target: u32,
    pub delegate_method: u32,
    pub delegate_auxiliary: u32,
    pub stack_trace: u32,
    pub stack_trace_text: u32,
}

fn declare(corelib: Assembly, name: &str) -> Result<Ty> {
    match corelib.file.find("System", name) {
        Some(token) if token.table() == Some(Table::TypeDef) => corelib.declare_type_def(token.row()),
        Some(_) => Err(unfit(corelib, format!("it forwards the core type System.{name} elsewhere"))),
        None => Err(unfit(corelib, format!("it lacks the core type System.{name}"))),
    }
}

fn unfit(corelib: Assembly, cause: String) -> Error {
    Error::type_load(format!("'{}' is not the CoreLib of .NET {MAJOR_VERSION}: {cause}.", corelib.file.path.display()))
}

impl CoreTypes {
    pub(crate) fn bootstrap(runtime: &Runtime) -> Result<()> {
        let corelib = runtime.load_file(&runtime.config.framework.join(format!("{CORELIB}.dll")))?;
        let declared = CoreTypes::declare(corelib)?;
        let major = corelib.image().assembly(1)?.major;
        if corelib.name() != CORELIB || major != MAJOR_VERSION {
            return Err(unfit(corelib, format!("it is {} {major}", corelib.name())));
        }
        let core = runtime.core.get_or_init(|| declared);
        core.load()?;
        core.check_layouts()?;

        if let StaticPlace::Address(address) = core.string.find_field("Empty")?.static_place()? {
            // SAFETY: this is the address of a static string field, and an immortal value needs no barrier.
            unsafe { *(address as *mut usize) = runtime.intern(&[])?.address() };
        }
        Ok(())
    }

    fn check_layouts(&self) -> Result<()> {
        let runtime = self.corelib.runtime();
        let services = |name| runtime.corelib_type("System.Runtime.CompilerServices", name);
        let method_table = services("MethodTable")?;
        let expected = [
            (self.string, "_stringLength", offsets::LENGTH),
            (self.string, "_firstChar", offsets::CHARS),
            (services("RawData")?, "Data", offsets::DATA),
            (services("RawArrayData")?, "Length", offsets::LENGTH),
            (services("RawArrayData")?, "Data", offsets::ELEMENTS),
            (self.nullable, "hasValue", 0),
            (self.runtime_type_handle, "m_type", 0),
            (self.typed_reference, "_type", 8),
            (method_table, "BaseSize", 4),
            (method_table, "ParentMethodTable", 16),
            (method_table, "AuxiliaryData", 32),
            (method_table, "ElementType", crate::TypeData::ELEMENT_OFFSET),
        ];
        for (ty, name, offset) in expected {
            let found = ty.find_field(name)?.offset;
            if found != offset {
                return Err(unfit(self.corelib, format!("{ty}.{name} is at offset {found}, not {offset}")));
            }
        }
        let offset = |ty: Ty, name| ty.find_field(name).map(|field| field.offset);
        let fields = CoreFields {
            type_handle: offset(self.runtime_type, "m_handle")?,
            delegate_target: offset(self.multicast_delegate, "_target")?,
            delegate_method: offset(self.multicast_delegate, "_methodPtr")?,
            type_keeper: offset(self.runtime_type, "m_keepalive")?,
            delegate_keeper: offset(self.multicast_delegate, "_methodBase")?,
            delegate_auxiliary: offset(self.multicast_delegate, "_methodPtrAux")?,
            stack_trace: offset(self.exception, "_stackTrace")?,
            stack_trace_text: offset(self.exception, "_stackTraceString")?,
        };
        self.fields.get_or_init(|| fields);
        Ok(())
    }

    #[inline]
    pub fn fields(&self) -> &CoreFields {
        self.fields.get().expect("checked when the runtime was made")
    }
}
