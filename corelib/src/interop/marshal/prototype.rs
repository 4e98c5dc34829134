//! Describes a C function that has a managed signature: how each argument crosses, and where C wants it.
//!
//! A prototype is worked out once from the signature and its attributes, and serves every call. It has a `Parameter`
//! for each value, which says how to convert it, and a `Plan`, which says where the converted words go. If no value
//! needs converting, the prototype is *direct*, and a call follows the plan alone.

use super::declaration::MarshalAs;
use super::form::Form;
use super::handles::Lender;
use super::layout::Layout;
use super::parameter::{Counter, Direction, Parameter, Passing, target_of};
use super::table::{Site, is_special_generic, refuse, refuse_generic, restate};
use super::text::Encoding;
use crate::interop::arch;
use crate::interop::plan::{CType, Plan};
use crate::interop::shortcut::Shortcut;
use crate::reflection::NamedArguments;
use ilrun_metadata::flags::{method_impls, pinvoke};
use ilrun_metadata::{Blob, Element, Table, Token};
use ilrun_vm::{Assembly, Error, Method, Repr, Result, Scalar, Ty};
use std::sync::Arc;

const INTEROP: &str = "System.Runtime.InteropServices";

pub struct Prototype {
    pub plan: Plan,
    pub shortcut: Option<Shortcut>,
    /// Whether the managed arguments and result are the C ones as they stand.
    pub is_direct: bool,
    /// Whether each can be converted where it lies, as `light` does.
    pub is_light: bool,
    pub sets_last_error: bool,
    /// Whether collections may wait for it, as `SuppressGCTransition` says.
    pub is_brief: bool,
    /// If it is light and has a handle: where among the managed arguments, and what lends it.
    pub(super) lender: Option<(u32, Lender)>,
    pub(super) parameters: Vec<Parameter>,
    pub(super) result: Parameter,
    /// Whether C returns an `HRESULT`, and any result through one more argument, as `PreserveSig = false` says.
    pub(super) returns_status: bool,
    /// Where in the buffer `LCIDConversion` wants the current culture's identifier.
    pub(super) locale_offset: Option<u32>,
    /// The bytes of the plan's buffer and of all the parameters' rooms.
    pub(super) memory_size: u32,
}

/// What decides how a function's values cross.
struct Rules {
    assembly: Assembly,
    direction: Direction,
    /// The method whose parameters carry attributes.
    declaration: Option<Method>,
    charset: Encoding,
    sets_last_error: bool,
    returns_status: bool,
    locale_index: Option<usize>,
}

/// Whether a struct, or one that it holds, passes a test.
fn holds(ty: Ty, test: fn(Ty) -> bool) -> bool {
    let mut fields = ty.fields().filter(|field| !field.is_static());
    matches!(ty.repr(), Repr::Struct(_))
        && (test(ty) || fields.any(|field| field.ty().is_ok_and(|inner| holds(inner, test))))
}

fn needs_no_rules(ty: Ty) -> bool {
    let is_scalar = matches!(ty.repr(), Repr::Scalar(scalar) if !matches!(scalar, Scalar::Ref | Scalar::ByRef));
    ty.is_void() || is_scalar && !matches!(ty.element, Some(Element::Boolean | Element::Char))
}

impl Rules {
    fn new(assembly: Assembly, direction: Direction, declaration: Option<Method>) -> Rules {
        let (charset, locale_index) = (Encoding::Utf8, None);
        Rules { assembly, direction, declaration, charset, sets_last_error: false, returns_status: false, locale_index }
    }

    /// Whether values are converted at all. The framework's many simple imports are spared the question.
    fn converts(&self, types: &[Ty], returns: Ty) -> Result<bool> {
        if self.assembly.is_framework && types.iter().copied().chain([returns]).all(needs_no_rules) {
            return Ok(false);
        }
        let (image, manifest) = (self.assembly.image(), Token::new(Table::Assembly, 1));
        match image.find_attribute(manifest, "System.Runtime.CompilerServices", "DisableRuntimeMarshallingAttribute") {
            None => Ok(true),
            Some(_) if self.sets_last_error || self.returns_status || self.locale_index.is_some() => refuse(
                "SetLastError, LCIDConversion and PreserveSig = false need runtime marshalling, which is disabled.",
            ),
            Some(_) => Ok(false),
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

    fn unconverted(&self, ty: Ty, passing: Passing) -> Result<Parameter> {
        match ty.repr() {
            _ if self.assembly.is_framework || ty.is_void() => {}
            _ if !ty.reference_offsets().is_empty()
                || target_of(ty).is_some()
                || ty.is_byref_like() && holds_byref(ty) =>
            {
                return refuse("managed types cannot cross where runtime marshalling is disabled.");
            }
            Repr::Struct(_) if is_special_generic(ty) => return refuse_generic(ty),
            _ if holds(ty, |inner| !Layout::exists_for(inner)) => {
                return refuse(format!("'{ty}' has no fixed layout."));
            }
            _ => {}
        }
        Ok(Parameter::bits(ty, passing))
    }

    fn converted(&self, ty: Ty, number: usize, types: &[Ty]) -> Result<Parameter> {
        let ((flags, declared), site) = (self.attributes(number), Site { charset: self.charset, depth: 0 });
        if number == 0 {
            let is_plain_struct = matches!(ty.repr(), Repr::Struct(_))
                && !matches!(site.form(ty, declared), Ok(Form::Date | Form::Boxed(_) | Form::RuntimeHandle(_)));
            if self.returns_status && is_plain_struct {
                return refuse("a struct cannot be the result where PreserveSig is false.");
            }
            return Parameter::result(ty, declared, site, self.direction);
        }
        let mut parameter = Parameter::argument(ty, flags, declared, site, self.direction)?;
        if let Some(index) = declared.size_parameter.map(|index| index as usize) {
            let Some(&counter) = types.get(index) else { return refuse("its SizeParamIndex is out of range.") };
            if parameter.is_read(self.direction) {
                parameter.counter = Some(Counter::new(counter, frame_size(&types[..index]))?);
            }
        }
        Ok(parameter)
    }

    fn prototype(&self, types: &[Ty], returns: Ty) -> Result<Prototype> {
        let converts = self.converts(types, returns)?;
        let describe = |ty: Ty, number: usize| {
            let is_wide = |ty: Ty| ty.is_core("System", "Int128") || ty.is_core("System", "UInt128");
            let described = match converts {
                _ if !self.assembly.is_framework && holds(ty, is_wide) => {
                    refuse("a 128-bit integer cannot be passed by value.")
                }
                true => self.converted(ty, number, types),
                false => self.unconverted(ty, if number == 0 { Passing::Result } else { Passing::Value }),
            };
            let name = || if number == 0 { "return value".to_owned() } else { format!("parameter #{number}") };
            described.map_err(|error| restate(error, None, |reason| format!("Cannot marshal '{}': {reason}", name())))
        };
        let parameters = types.iter().zip(1..).map(|(&ty, number)| describe(ty, number)).collect::<Result<_>>()?;
        self.arrange(types, parameters, describe(returns, 0)?)
    }

    /// Gives each value its places.
    fn arrange(&self, types: &[Ty], mut parameters: Vec<Parameter>, mut result: Parameter) -> Result<Prototype> {
        let (address, integer) = (CType::scalar(Scalar::I64), CType::scalar(Scalar::I32));
        let (mut c_types, mut native_size, mut locale_offset) = (Vec::new(), 0, None);
        let mut add = |c_type: CType| {
            let offset = native_size;
            native_size += 8 * c_type.words();
            c_types.push(c_type);
            offset
        };
        for index in 0..=parameters.len() {
            if self.locale_index == Some(index) {
                locale_offset = Some(add(integer.clone()));
            }
            let Some(parameter) = parameters.get_mut(index) else { break };
            parameter.managed_offset = frame_size(&types[..index]);
            parameter.native_offset =
                add(if parameter.passing == Passing::Value { parameter.form.c_type()? } else { address.clone() });
        }
        if self.returns_status && !result.ty.is_void() {
            result.native_offset = add(address);
        }
        let c_result = if self.returns_status { integer } else { result.form.c_type()? };
        let (plan, shortcut) = (arch::plan(&c_types, &c_result), Shortcut::new(&c_types, &c_result));

        let is_bits = |parameter: &Parameter| matches!(parameter.form, Form::Bits(_));
        let is_plain = !self.returns_status && locale_offset.is_none();
        let is_direct = parameters.iter().all(is_bits) && is_bits(&result) && is_plain;
        let handle = super::light::only_handle(&parameters);
        let is_light = is_plain && super::light::suits(&parameters, &result, handle.is_some());
        let handle = handle.filter(|_| is_light);
        let lender =
            handle.map(|it| Lender::new(it.ty.runtime()).map(|lender| (it.managed_offset, lender))).transpose()?;
        let mut memory_size = 8 * plan.buffer_words() as u32;
        for parameter in parameters.iter_mut().chain([&mut result]).filter(|_| !is_direct) {
            parameter.room_offset = memory_size.next_multiple_of(16);
            memory_size = parameter.room_offset + 8 * parameter.form.c_type()?.words();
        }
        let Rules { sets_last_error, returns_status, .. } = *self;
        let is_brief = false;
        Ok(Prototype {
            plan,
            shortcut,
            is_direct,
            is_light,
            sets_last_error,
            is_brief,
            lender,
            parameters,
            result,
            returns_status,
            locale_offset,
            memory_size,
        })
    }

    fn of_method(&self, method: Method) -> Result<Prototype> {
        method.signature().and_then(|signature| self.prototype(&signature.parameters, signature.returns))
    }
}

fn holds_byref(ty: Ty) -> bool {
    holds(ty, |inner| inner.fields().any(|field| field.ty().is_ok_and(|ty| target_of(ty).is_some())))
}

fn frame_size(types: &[Ty]) -> u32 {
    types.iter().map(|ty| ty.repr().frame_size()).sum()
}

fn charset(is_unicode: bool) -> Encoding {
    if is_unicode { Encoding::Utf16 } else { Encoding::Utf8 }
}

impl Prototype {
    /// That of a `DllImport`, given the flags of its ImplMap row.
    pub fn of_import(method: Method, flags: u16) -> Result<Prototype> {
        let (assembly, count) = (method.owner.assembly, method.signature()?.parameters.len());
        match flags & pinvoke::CALL_CONV_MASK {
            pinvoke::CALL_CONV_FASTCALL => return Err(Error::type_load(format!("'{method}' cannot use FastCall."))),
            pinvoke::CALL_CONV_THISCALL if count == 0 => {
                return Err(Error::invalid_program(format!("'{method}' uses ThisCall, and has no parameter.")));
            }
            _ => {}
        }
        let locale = assembly.image().find_attribute(method.token(), INTEROP, "LCIDConversionAttribute");
        let locale_index = locale.map(first_argument).transpose()?.map(|index| index as usize);
        if locale_index.is_some_and(|index| index > count) {
            let message = format!("The LCIDConversion of '{method}' lies beyond its parameters.");
            return Err(Error::raise("System.IndexOutOfRangeException", message));
        }
        let rules = Rules {
            charset: charset(flags & pinvoke::CHAR_SET_MASK == pinvoke::CHAR_SET_UNICODE),
            sets_last_error: flags & pinvoke::SUPPORTS_LAST_ERROR != 0,
            returns_status: method.impl_flags & method_impls::PRESERVE_SIG == 0,
            locale_index,
            ..Rules::new(assembly, Direction::IntoC, Some(method))
        };
        let is_brief = method.has_attribute(INTEROP, "SuppressGCTransitionAttribute");
        Ok(Prototype { is_brief, ..rules.of_method(method)? })
    }

    /// That of an unmanaged `calli` in an assembly.
    pub fn of_pointer(assembly: Assembly, parameters: &[Ty], returns: Ty) -> Result<Prototype> {
        Rules::new(assembly, Direction::IntoC, None).prototype(parameters, returns)
    }

    /// That of an `[UnmanagedCallersOnly]` method.
    pub fn of_entry_point(method: Method) -> Result<Prototype> {
        let has_byrefs = method.signature()?.parameters.iter().any(|&ty| target_of(ty).is_some());
        let described = Rules::new(method.owner.assembly, Direction::FromC, None).of_method(method);
        described.ok().filter(|prototype| prototype.is_direct && !has_byrefs).ok_or_else(|| {
            Error::invalid_program(format!("'{method}' is UnmanagedCallersOnly, and has types that are not blittable."))
        })
    }

    pub fn of_delegate(ty: Ty, direction: Direction) -> Result<Arc<Prototype>> {
        const PROLOG_AND_CONVENTION: usize = 6;
        const UNICODE: u32 = 3;
        super::cached(&super::cache(&ty).delegates, (ty, direction), || {
            let attribute =
                ty.assembly.image().find_attribute(ty.token(), INTEROP, "UnmanagedFunctionPointerAttribute");
            let named = attribute.and_then(|value| value.get(PROLOG_AND_CONVENTION..)).unwrap_or_default();
            let (named, invoke) = (NamedArguments::parse(Blob::new(named))?, ty.invoke_method()?);
            let rules = Rules {
                charset: charset(named.number("CharSet") == Some(UNICODE)),
                sets_last_error: direction == Direction::IntoC && named.flag("SetLastError") == Some(true),
                ..Rules::new(ty.assembly, direction, Some(invoke))
            };
            rules.of_method(invoke).map(Arc::new)
        })
    }
}

/// The 32-bit argument of an attribute's constructor.
pub fn first_argument(value: &[u8]) -> Result<u32> {
    let mut blob = Blob::new(value);
    Ok(blob.u16().and_then(|_prolog| blob.u32())?)
}
