//! Refuses a definition that is malformed, or that no longer fits the library that it was compiled against.
//!
//! Each definition is validated once, with its own generic parameters as arguments, after it and all that it needs are
//! laid out. What layout itself depends on is checked there. The messages are dotnet's, which hosts show to their
//! users.

mod generics;
mod instances;
mod members;
mod overriding;
pub(crate) mod verdicts;

use super::Ty;
use super::access::MAX_NESTING;
use super::layout::TOO_DEEP;
use crate::{Error, Result};
use ilrun_metadata::flags::types::LAYOUT_MASK;

impl Ty {
    pub(super) fn validate(self) -> Result<()> {
        if self.nesting_rows().count() == MAX_NESTING {
            return Err(self.load_error(TOO_DEEP));
        }
        self.validate_bases()?;
        self.validate_fields()?;
        self.validate_methods()?;
        self.validate_generics()?;
        self.validate_overriding()
    }

    fn validate_bases(self) -> Result<()> {
        let (core, image) = (self.runtime().core(), self.assembly.image());
        let extends = image.type_def(self.row)?.extends;
        if self.is_interface() && !extends.is_nil() && self.scope().declare_token(extends)? != core.object {
            let start = format!("Could not load interface '{}' from assembly '{}'", self.short_name(), self.assembly);
            return Err(Error::type_load(format!("{start} because it must extend from Object.")));
        }
        for interface in self.listed_interfaces() {
            if !self.may_name(interface?, [&[]; 2])? {
                return Err(
                    self.fault("Type $type from $assembly is attempting to implement an inaccessible interface.", "")
                );
            }
        }
        let Some(parent) = self.parent() else {
            // `<Module>` has none, and a dynamic assembly has two of those.
            let is_global = self.row == 1 || self.name() == "<Module>";
            return if is_global { Ok(()) } else { Err(self.load_error("the parent does not exist")) };
        };
        let has_layout = |class: Ty| class.attributes & LAYOUT_MASK != 0;
        let cause = match () {
            () if !self.may_name(parent, [&[]; 2])? => {
                return Err(Error::type_load(format!("Access is denied: '{parent}'.")));
            }
            () if Some(parent) == core.multicast_delegate.parent() => {
                "it cannot inherit directly from the delegate class"
            }
            () if self.is_delegate() && !self.is_sealed() => "delegate classes must be sealed",
            () if has_layout(self) && !has_layout(parent) && !self.is_value_type() && parent != core.object => {
                "the format is invalid"
            }
            () => return Ok(()),
        };
        Err(self.load_error(cause))
    }

    /// A `TypeLoadException`, from a message in which `$type`, `$assembly` and `$member` stand for names.
    pub(super) fn fault(self, message: &str, member: &str) -> Error {
        let mut text = String::new();
        for (index, piece) in message.split('$').enumerate() {
            let (word, rest) = piece.split_at(piece.find(|it: char| !it.is_ascii_alphabetic()).unwrap_or(piece.len()));
            text += &match word {
                _ if index == 0 => piece.to_owned(),
                "type" => format!("'{}'{rest}", self.short_name()),
                "assembly" => format!("assembly '{}'{rest}", self.assembly),
                "home" => format!("'{}'{rest}", self.assembly),
                _ => format!("'{member}'{rest}"),
            };
        }
        Error::type_load(text).with_field("_className", self.short_name())
    }

    /// Refuses the type for the first of these rules that is broken.
    fn check_rules(self, member: &str, rules: &[(bool, &str)]) -> Result<()> {
        rules.iter().find(|(is_broken, _)| *is_broken).map_or(Ok(()), |(_, message)| Err(self.fault(message, member)))
    }
}
