//! Describes a C function that has a managed signature: how each argument crosses, and where C wants it.

use super::form::{Form, MarshalAs, cannot_marshal, unmanaged};
use super::text::Encoding;
use crate::interop::arch;
use crate::interop::plan::{CType, Plan};
use crate::reflection::NamedArguments;
use ilrun_metadata::flags::{method_impls, params, pinvoke};
use ilrun_metadata::{Blob, Element, Table, Token};
use ilrun_vm::{Assembly, Error, Method, Repr, Result, Scalar, Ty, TypeKind};
use std::sync::Arc;

pub enum Passing {
    Value(Form),
    /// A byref to a value of this type that needs converting. C gets the address of a copy.
    Reference(Ty, Form),
    /// C gets the address of the argument itself, as `UnmanagedType.LPStruct` asks.
    AddressOfValue,
    /// A callback learns the length from `MarshalAs`.
    Array(Ty, Form, MarshalAs),
    Builder(Encoding),
    HandleRef,
}

pub struct Parameter {
    pub passing: Passing,
    pub is_in: bool,
    pub is_out: bool,
    /// In the managed arguments, `this` left out, and in the plan's buffer.
    pub managed_offset: u32,
    pub native_offset: u32,
}

pub struct Prototype {
    pub plan: Plan,
    /// Whether the managed arguments and result are the C ones as they stand.
    pub is_direct: bool,
    pub sets_last_error: bool,
    /// Whether collections may wait for it, as `SuppressGCTransition` says.
    pub is_brief: bool,
    pub(super) parameters: Vec<Parameter>,
    pub(super) result: Form,
    pub(super) returns: Ty,
}

/// What decides how a function's values cross.
struct Rules {
    assembly: Assembly,
    /// The method whose parameters carry attributes.
    declaration: Option<Method>,
    charset: Encoding,
    allows_conversion: bool,
}

impl Rules {
    fn new(assembly: Assembly, declaration: Option<Method>, charset: Encoding) -> Rules {
        Rules { assembly, declaration, charset, allows_conversion: true }
    }

    /// Whether a type crosses as it is, whatever its attributes say. Asks the assembly only when it must.
    fn passes_bits(&self, ty: Ty) -> Result<bool> {
        let is_scalar = matches!(ty.repr(), Repr::Scalar(scalar) if !matches!(scalar, Scalar::Ref | Scalar::ByRef));
        if ty.is_void() || is_scalar && !matches!(ty.element, Some(Element::Boolean | Element::Char)) {
            return Ok(true);
        }
        let (image, manifest) = (self.assembly.image(), Token::new(Table::Assembly, 1));
        let opt_out =
            image.find_attribute(manifest, "System.Runtime.CompilerServices", "DisableRuntimeMarshallingAttribute");
        match self.allows_conversion && opt_out.is_none() {
            true => Ok(false),
            false if ty.reference_offsets().is_empty() && !matches!(ty.kind, TypeKind::ByRef(_)) => Ok(true),
            false => Err(cannot_marshal(ty, "managed types cannot cross where runtime marshalling is disabled")),
        }
    }

    /// The flags and `MarshalAs` of a parameter. The result is number 0.
    fn attributes(&self, number: usize) -> (u16, MarshalAs) {
        let image = self.assembly.image();
        let mut rows = self.declaration.into_iter().flat_map(|method| image.params_of(method.row));
        let found = rows.find_map(|row| {
            let parameter = image.param(row).ok().filter(|parameter| usize::from(parameter.sequence) == number)?;
            Some((parameter.flags, MarshalAs::of(self.assembly, Token::new(Table::Param, row))))
        });
        found.unwrap_or_default()
    }

    /// How a parameter crosses, and whether its changes come back unless its attributes say otherwise.
    fn passing(&self, ty: Ty, declared: MarshalAs) -> Result<(Passing, bool)> {
        let form = |ty, declared| Form::of(ty, declared, self.charset, 0);
        Ok(match ty.element_type() {
            Some(target) if matches!(ty.kind, TypeKind::ByRef(_)) => match form(target, declared)? {
                Form::Bits(_) => (Passing::Value(Form::Bits(ty)), false),
                other => (Passing::Reference(target, other), true),
            },
            Some(element) if ty.is_array() && declared.kind != Some(unmanaged::CUSTOM) => {
                (Passing::Array(ty, form(element, declared.of_elements())?, declared), false)
            }
            _ if ty.is_core("System.Text", "StringBuilder") && declared.marshaler.is_none() => {
                (Passing::Builder(declared.encoding(self.charset)?), true)
            }
            _ if ty.is_core("System.Runtime.InteropServices", "HandleRef") => (Passing::HandleRef, false),
            _ => match form(ty, declared)? {
                Form::Bits(_) if declared.kind == Some(unmanaged::LP_STRUCT) => (Passing::AddressOfValue, false),
                other => (Passing::Value(other), false),
            },
        })
    }

    fn prototype(&self, types: &[Ty], returns: Ty) -> Result<Prototype> {
        let (mut parameters, mut c_types) = (Vec::new(), Vec::new());
        let (mut managed_offset, mut native_offset) = (0, 0);
        for (index, &ty) in types.iter().enumerate() {
            let (flags, (passing, comes_back)) = if self.passes_bits(ty)? {
                (0, (Passing::Value(Form::Bits(ty)), false))
            } else {
                let (flags, declared) = self.attributes(index + 1);
                (flags & (params::IN | params::OUT), self.passing(ty, declared)?)
            };
            let (is_in, is_out) = match &passing {
                Passing::Value(Form::Class(layout)) if layout.is_blittable() => (true, true),
                _ if flags == 0 => (true, comes_back),
                _ => (flags & params::IN != 0, flags & params::OUT != 0),
            };
            let c_type = if let Passing::Value(form) = &passing { form.c_type()? } else { CType::scalar(Scalar::I64) };
            parameters.push(Parameter { passing, is_in, is_out, managed_offset, native_offset });
            managed_offset += ty.repr().frame_size();
            native_offset += 8 * c_type.words();
            c_types.push(c_type);
        }

        let result = if self.passes_bits(returns)? {
            Form::Bits(returns)
        } else {
            Form::of(returns, self.attributes(0).1, self.charset, 0)?
        };
        let is_bits = |parameter: &Parameter| matches!(parameter.passing, Passing::Value(Form::Bits(_)));
        Ok(Prototype {
            plan: arch::plan(&c_types, &result.c_type()?),
            is_direct: parameters.iter().all(is_bits) && matches!(result, Form::Bits(_)),
            sets_last_error: false,
            is_brief: false,
            parameters,
            result,
            returns,
        })
    }

    fn of_method(&self, method: Method) -> Result<Prototype> {
        method.signature().and_then(|signature| self.prototype(&signature.parameters, signature.returns))
    }
}

impl Prototype {
    /// That of a `DllImport`, given the flags of its ImplMap row.
    pub fn of_import(method: Method, flags: u16) -> Result<Prototype> {
        if method.impl_flags & method_impls::PRESERVE_SIG == 0 {
            return Err(Error::unimplemented(format_args!("PreserveSig = false, which '{method}' has")));
        }
        let charset =
            if flags & pinvoke::CHAR_SET_MASK == pinvoke::CHAR_SET_UNICODE { Encoding::Utf16 } else { Encoding::Utf8 };
        Ok(Prototype {
            sets_last_error: flags & pinvoke::SUPPORTS_LAST_ERROR != 0,
            is_brief: method.has_attribute("System.Runtime.InteropServices", "SuppressGCTransitionAttribute"),
            ..Rules::new(method.owner.assembly, Some(method), charset).of_method(method)?
        })
    }

    /// That of an unmanaged `calli` in an assembly.
    pub fn of_pointer(assembly: Assembly, parameters: &[Ty], returns: Ty) -> Result<Prototype> {
        Rules::new(assembly, None, Encoding::Utf8).prototype(parameters, returns)
    }

    /// That of an `[UnmanagedCallersOnly]` method.
    pub fn of_entry_point(method: Method) -> Result<Prototype> {
        Rules { allows_conversion: false, ..Rules::new(method.owner.assembly, None, Encoding::Utf8) }.of_method(method)
    }

    pub fn of_delegate(ty: Ty) -> Result<Arc<Prototype>> {
        const UNICODE: u32 = 3;
        super::cached(&super::cache(ty).delegates, ty, || {
            if !ty.arguments().is_empty() {
                return Err(cannot_marshal(ty, "a generic delegate cannot be a function pointer"));
            }
            let charset = if delegate_option(ty, "CharSet")? == UNICODE { Encoding::Utf16 } else { Encoding::Utf8 };
            let invoke = ty.invoke_method()?;
            let prototype = Rules::new(ty.assembly, Some(invoke), charset).of_method(invoke)?;
            Ok(Prototype { sets_last_error: delegate_option(ty, "SetLastError")? != 0, ..prototype })
        })
    }
}

/// A named argument of a delegate's `UnmanagedFunctionPointer` attribute, or zero. All are booleans or enums.
fn delegate_option(ty: Ty, wanted: &str) -> Result<u32> {
    const PROLOG_AND_CONVENTION: usize = 6;
    let image = ty.assembly.image();
    let Some(value) =
        image.find_attribute(ty.token(), "System.Runtime.InteropServices", "UnmanagedFunctionPointerAttribute")
    else {
        return Ok(0);
    };
    Ok(NamedArguments::parse(Blob::new(value.get(PROLOG_AND_CONVENTION..).unwrap_or_default()))?
        .number(wanted)
        .unwrap_or(0))
}
