//! The rules for each field and method by itself (ECMA-335 II.22.15 and II.22.26).

use crate::{Result, Ty, TypeKind};
use ilrun_metadata::flags::method_impls::{CODE_TYPE_MASK, INTERNAL_CALL, RUNTIME, SYNCHRONIZED};
use ilrun_metadata::flags::methods::{ABSTRACT, PINVOKE_IMPL, RT_SPECIAL_NAME, STATIC, VIRTUAL};
use ilrun_metadata::flags::signatures::VAR_ARG;
use ilrun_metadata::flags::{fields, types};
use ilrun_metadata::{Blob, Element, MethodDefRow};

impl Ty {
    pub(super) fn validate_fields(self) -> Result<()> {
        const CONSTANT_AND_READONLY: u16 = fields::LITERAL | fields::INIT_ONLY;
        for field in self.fields() {
            let is_stored_static = field.is_static() && field.flags & fields::LITERAL == 0;
            let rules = [
                (field.flags & fields::ACCESS_MASK == fields::ACCESS_MASK, "Invalid Field Access Flags."),
                (field.flags & CONSTANT_AND_READONLY == CONSTANT_AND_READONLY, "Field is Literal and InitOnly."),
                (!field.is_static() && self.is_interface(), "Instance Field in an Interface."),
                (!field.is_static() && self.row == 1, "Non-Static Global Field."),
                (
                    is_stored_static && self.is_for_stack_only(field.signature_blob())?,
                    "A ByRef or ByRef-like type cannot be used as the type for a static field.",
                ),
            ];
            self.check_rules("", &rules)?;
        }
        Ok(())
    }

    /// Of a field's type. One that is a class is not even declared.
    fn is_for_stack_only(self, signature: &[u8]) -> Result<bool> {
        let mut blob = Blob::new(signature);
        blob.byte()?;
        Ok(match blob.element()? {
            Element::GenericInst if blob.element()? == Element::Class => false,
            Element::ValueType | Element::GenericInst | Element::TypedByRef | Element::ByRef => {
                let ty = self.scope().declare_field_type(signature)?;
                matches!(ty.kind, TypeKind::ByRef(_)) || ty.is_marked_byref_like()
            }
            _ => false,
        })
    }

    pub(super) fn validate_methods(self) -> Result<()> {
        let mut supplied = Vec::new();
        for row in self.method_rows() {
            let method = self.assembly.image().method_def(row)?;
            // Compilers leave these for the methods of a COM interface that are not used.
            if method.flags & RT_SPECIAL_NAME != 0 && method.name.starts_with("_VtblGap") {
                continue;
            }
            self.validate_method(&method)?;
            if self.is_delegate() && method.impl_flags & CODE_TYPE_MASK == RUNTIME {
                let is_repeated = supplied.contains(&method.name);
                self.check_rules(
                    "",
                    &[(is_repeated, "Duplicate definition for runtime implemented delegate method.")],
                )?;
                supplied.push(method.name);
            }
        }
        let is_lacking = self.is_delegate() && !(supplied.contains(&".ctor") && supplied.contains(&"Invoke"));
        self.check_rules("", &[(is_lacking, "Missing definition for required runtime implemented delegate method.")])
    }

    fn validate_method(self, method: &MethodDefRow) -> Result<()> {
        let has = |flag| method.flags & flag != 0;
        let mut blob = Blob::new(method.signature);
        let header = blob.method_header()?;
        let is_generic = header.generic_count > 0 || !self.arguments().is_empty();
        let is_external = has(PINVOKE_IMPL) || method.impl_flags & INTERNAL_CALL != 0;
        let is_supplied = method.impl_flags & CODE_TYPE_MASK == RUNTIME && !is_external;
        let has_body = method.rva != 0;
        let is_of_delegates = matches!(method.name, ".ctor" | "Invoke" | "BeginInvoke" | "EndInvoke");
        let is_misshapen = match method.name {
            _ if !has(RT_SPECIAL_NAME) => false,
            ".ctor" => has(STATIC) || blob.element()? != Element::Void,
            ".cctor" => {
                !has(STATIC) || header.param_count > 0 || header.convention != 0 || blob.element()? != Element::Void
            }
            _ => false,
        };
        let rules = [
            (self.is_enum(), "Method in an Enum."),
            (has_body && self.attributes & types::IMPORT != 0, "Method with non-zero RVA in an Import."),
            (has_body && has(ABSTRACT), "Abstract method with non-zero RVA."),
            (has_body && is_supplied, "Runtime-implemented method with non-zero RVA."),
            (has(ABSTRACT) && !self.is_abstract(), "Abstract method in non-abstract class."),
            (has(ABSTRACT) && !has(VIRTUAL) && !has(STATIC), "Non-virtual abstract method."),
            (self.is_interface() && method.name == ".ctor", "Non-abstract, non-.cctor method in an interface."),
            (has(VIRTUAL) && has(PINVOKE_IMPL), "Virtual PInvoke implemented method."),
            (has(VIRTUAL) && has(STATIC) && !self.is_interface(), "Virtual Static Method."),
            (has(VIRTUAL) && method.name == ".ctor", "Virtual Instance Constructor."),
            (self.is_value_type() && method.impl_flags & SYNCHRONIZED != 0, "Synchronized Method in Value Type."),
            (self.row == 1 && !has(STATIC), "Non-Static Global Method."),
            (
                is_generic && is_external,
                "Generic method or method in generic class is internal call, PInvoke, or is defined in a COM Import \
                 class.",
            ),
            (is_generic && header.convention == VAR_ARG, "Generic code may not be varargs."),
            (is_supplied && (!self.is_delegate() || has(STATIC)), "Bad use of Runtime Impl attribute."),
            (is_supplied && !is_of_delegates, "Unknown runtime implemented delegate method."),
            (
                self.is_delegate() && is_of_delegates && method.impl_flags & CODE_TYPE_MASK != RUNTIME,
                "Illegal definition for runtime implemented delegate method.",
            ),
            (is_misshapen || header.has_this == has(STATIC), "Could not load type $type from $assembly."),
        ];
        self.check_rules(method.name, &rules)
    }
}
