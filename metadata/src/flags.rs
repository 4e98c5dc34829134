//! The bits of the flag columns (II.23.1). The values that follow a `*_MASK` are compared under that mask.

/// `TypeDefRow::flags` and `ExportedTypeRow::flags`.
pub mod types {
    pub const INTERFACE: u32 = 0x0000_0020;
    pub const ABSTRACT: u32 = 0x0000_0080;
    pub const SEALED: u32 = 0x0000_0100;
    pub const SPECIAL_NAME: u32 = 0x0000_0400;
    pub const RT_SPECIAL_NAME: u32 = 0x0000_0800;
    pub const IMPORT: u32 = 0x0000_1000;
    pub const SERIALIZABLE: u32 = 0x0000_2000;
    pub const HAS_SECURITY: u32 = 0x0004_0000;
    pub const BEFORE_FIELD_INIT: u32 = 0x0010_0000;
    pub const FORWARDER: u32 = 0x0020_0000;
    pub const VISIBILITY_MASK: u32 = 0x0000_0007;
    pub const NOT_PUBLIC: u32 = 0x0000_0000;
    pub const PUBLIC: u32 = 0x0000_0001;
    pub const NESTED_PUBLIC: u32 = 0x0000_0002;
    pub const NESTED_PRIVATE: u32 = 0x0000_0003;
    pub const NESTED_FAMILY: u32 = 0x0000_0004;
    pub const NESTED_ASSEMBLY: u32 = 0x0000_0005;
    pub const NESTED_FAM_AND_ASSEM: u32 = 0x0000_0006;
    pub const NESTED_FAM_OR_ASSEM: u32 = 0x0000_0007;
    pub const LAYOUT_MASK: u32 = 0x0000_0018;
    pub const AUTO_LAYOUT: u32 = 0x0000_0000;
    pub const SEQUENTIAL_LAYOUT: u32 = 0x0000_0008;
    pub const EXPLICIT_LAYOUT: u32 = 0x0000_0010;
    pub const STRING_FORMAT_MASK: u32 = 0x0003_0000;
    pub const ANSI_CLASS: u32 = 0x0000_0000;
    pub const UNICODE_CLASS: u32 = 0x0001_0000;
    pub const AUTO_CLASS: u32 = 0x0002_0000;
}

/// `MethodDefRow::flags`.
pub mod methods {
    pub const UNMANAGED_EXPORT: u16 = 0x0008;
    pub const STATIC: u16 = 0x0010;
    pub const FINAL: u16 = 0x0020;
    pub const VIRTUAL: u16 = 0x0040;
    pub const HIDE_BY_SIG: u16 = 0x0080;
    pub const NEW_SLOT: u16 = 0x0100;
    pub const STRICT: u16 = 0x0200;
    pub const ABSTRACT: u16 = 0x0400;
    pub const SPECIAL_NAME: u16 = 0x0800;
    pub const RT_SPECIAL_NAME: u16 = 0x1000;
    pub const PINVOKE_IMPL: u16 = 0x2000;
    pub const HAS_SECURITY: u16 = 0x4000;
    pub const REQUIRE_SEC_OBJECT: u16 = 0x8000;
    pub const ACCESS_MASK: u16 = 0x0007;
    pub const COMPILER_CONTROLLED: u16 = 0x0000;
    pub const PRIVATE: u16 = 0x0001;
    pub const FAM_AND_ASSEM: u16 = 0x0002;
    pub const ASSEMBLY: u16 = 0x0003;
    pub const FAMILY: u16 = 0x0004;
    pub const FAM_OR_ASSEM: u16 = 0x0005;
    pub const PUBLIC: u16 = 0x0006;
}

/// `MethodDefRow::impl_flags`.
pub mod method_impls {
    pub const UNMANAGED: u16 = 0x0004;
    pub const NO_INLINING: u16 = 0x0008;
    pub const FORWARD_REF: u16 = 0x0010;
    pub const SYNCHRONIZED: u16 = 0x0020;
    pub const NO_OPTIMIZATION: u16 = 0x0040;
    pub const PRESERVE_SIG: u16 = 0x0080;
    pub const AGGRESSIVE_INLINING: u16 = 0x0100;
    pub const AGGRESSIVE_OPTIMIZATION: u16 = 0x0200;
    pub const INTERNAL_CALL: u16 = 0x1000;
    pub const CODE_TYPE_MASK: u16 = 0x0003;
    pub const IL: u16 = 0x0000;
    pub const NATIVE: u16 = 0x0001;
    pub const OPTIL: u16 = 0x0002;
    pub const RUNTIME: u16 = 0x0003;
}

/// `FieldRow::flags`.
pub mod fields {
    pub const STATIC: u16 = 0x0010;
    pub const INIT_ONLY: u16 = 0x0020;
    pub const LITERAL: u16 = 0x0040;
    pub const NOT_SERIALIZED: u16 = 0x0080;
    pub const HAS_FIELD_RVA: u16 = 0x0100;
    pub const SPECIAL_NAME: u16 = 0x0200;
    pub const RT_SPECIAL_NAME: u16 = 0x0400;
    pub const HAS_FIELD_MARSHAL: u16 = 0x1000;
    pub const PINVOKE_IMPL: u16 = 0x2000;
    pub const HAS_DEFAULT: u16 = 0x8000;
    pub const ACCESS_MASK: u16 = 0x0007;
    pub const COMPILER_CONTROLLED: u16 = 0x0000;
    pub const PRIVATE: u16 = 0x0001;
    pub const FAM_AND_ASSEM: u16 = 0x0002;
    pub const ASSEMBLY: u16 = 0x0003;
    pub const FAMILY: u16 = 0x0004;
    pub const FAM_OR_ASSEM: u16 = 0x0005;
    pub const PUBLIC: u16 = 0x0006;
}

/// `ParamRow::flags`.
pub mod params {
    pub const IN: u16 = 0x0001;
    pub const OUT: u16 = 0x0002;
    pub const OPTIONAL: u16 = 0x0010;
    pub const HAS_DEFAULT: u16 = 0x1000;
    pub const HAS_FIELD_MARSHAL: u16 = 0x2000;
}

/// `GenericParamRow::flags`.
pub mod generic_params {
    pub const REFERENCE_TYPE_CONSTRAINT: u16 = 0x0004;
    pub const NOT_NULLABLE_VALUE_TYPE_CONSTRAINT: u16 = 0x0008;
    pub const DEFAULT_CONSTRUCTOR_CONSTRAINT: u16 = 0x0010;
    pub const ALLOW_BY_REF_LIKE: u16 = 0x0020;
    pub const VARIANCE_MASK: u16 = 0x0003;
    pub const COVARIANT: u16 = 0x0001;
    pub const CONTRAVARIANT: u16 = 0x0002;
}

/// `MethodSemanticsRow::semantics`.
pub mod semantics {
    pub const SETTER: u16 = 0x0001;
    pub const GETTER: u16 = 0x0002;
    pub const OTHER: u16 = 0x0004;
    pub const ADD_ON: u16 = 0x0008;
    pub const REMOVE_ON: u16 = 0x0010;
    pub const FIRE: u16 = 0x0020;
}

/// `ImplMapRow::flags`.
pub mod pinvoke {
    pub const NO_MANGLE: u16 = 0x0001;
    pub const BEST_FIT_ON: u16 = 0x0010;
    pub const BEST_FIT_OFF: u16 = 0x0020;
    pub const SUPPORTS_LAST_ERROR: u16 = 0x0040;
    pub const THROW_ON_UNMAPPABLE_ON: u16 = 0x1000;
    pub const THROW_ON_UNMAPPABLE_OFF: u16 = 0x2000;
    pub const CHAR_SET_MASK: u16 = 0x0006;
    pub const CHAR_SET_NOT_SPEC: u16 = 0x0000;
    pub const CHAR_SET_ANSI: u16 = 0x0002;
    pub const CHAR_SET_UNICODE: u16 = 0x0004;
    pub const CHAR_SET_AUTO: u16 = 0x0006;
    pub const CALL_CONV_MASK: u16 = 0x0700;
    pub const CALL_CONV_PLATFORM_API: u16 = 0x0100;
    pub const CALL_CONV_CDECL: u16 = 0x0200;
    pub const CALL_CONV_STDCALL: u16 = 0x0300;
    pub const CALL_CONV_THISCALL: u16 = 0x0400;
    pub const CALL_CONV_FASTCALL: u16 = 0x0500;
}

/// `AssemblyRow::flags` and `AssemblyRefRow::flags`.
pub mod assemblies {
    pub const PUBLIC_KEY: u32 = 0x0000_0001;
    pub const RETARGETABLE: u32 = 0x0000_0100;
}

/// `ManifestResourceRow::flags`.
pub mod resources {
    pub const VISIBILITY_MASK: u32 = 0x0000_0007;
    pub const PUBLIC: u32 = 0x0000_0001;
    pub const PRIVATE: u32 = 0x0000_0002;
}

/// `Image::cli_flags` (II.25.3.3.1).
pub mod cli {
    pub const IL_ONLY: u32 = 0x0000_0001;
    pub const REQUIRES_32_BIT: u32 = 0x0000_0002;
    pub const IL_LIBRARY: u32 = 0x0000_0004;
    pub const STRONG_NAME_SIGNED: u32 = 0x0000_0008;
    pub const NATIVE_ENTRY_POINT: u32 = 0x0000_0010;
    pub const PREFERS_32_BIT: u32 = 0x0002_0000;
}

/// The first byte of a signature (II.23.2).
pub mod signatures {
    pub const GENERIC: u8 = 0x10;
    pub const HAS_THIS: u8 = 0x20;
    pub const EXPLICIT_THIS: u8 = 0x40;
    pub const KIND_MASK: u8 = 0x0F;
    pub const DEFAULT: u8 = 0x00;
    pub const C: u8 = 0x01;
    pub const STDCALL: u8 = 0x02;
    pub const THISCALL: u8 = 0x03;
    pub const FASTCALL: u8 = 0x04;
    pub const VAR_ARG: u8 = 0x05;
    pub const FIELD: u8 = 0x06;
    pub const LOCALS: u8 = 0x07;
    pub const PROPERTY: u8 = 0x08;
    pub const UNMANAGED: u8 = 0x09;
    pub const INSTANTIATION: u8 = 0x0A;
}
