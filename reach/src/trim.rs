//! Writes an assembly with no ReadyToRun code, and with all its method bodies or only those that are marked.
//!
//! No row is removed, so tokens, layouts and reflection over names stay as they were. A body that is not marked becomes
//! [`MethodBody::REMOVED`], which the runtime recognises and reports if it is ever called.

use ilrun_metadata::flags::cli::{IL_LIBRARY, IL_ONLY};
use ilrun_metadata::write::{Code, Writer};
use ilrun_metadata::{Image, MethodBody, Opcode, Table, Token};

use crate::marker::Item;
use crate::substitutions::Substitute;
use crate::world::MethodId;
use crate::{AssemblyId, Error, Marker, Result};

/// The assembly with every body, or `None` if it has no ReadyToRun code to lose, or cannot be written again.
pub fn without_native_code(assembly: &[u8]) -> Option<Vec<u8>> {
    let image = Image::parse(assembly).ok().filter(|image| image.cli_flags() & IL_LIBRARY != 0)?;
    let mut writer = Writer::without_bodies(&image).ok()?;
    for row in 1..=image.row_count(Table::MethodDef) {
        let rva = image.method_def(row).ok()?.rva;
        if rva != 0 {
            writer.set_body(Token::new(Table::MethodDef, row), &image.method_body(rva).ok()?).ok()?;
        }
    }
    writer.finish().ok()
}

impl Marker<'_> {
    /// The assembly with all its metadata and tokens, no native code, and [`MethodBody::REMOVED`] for what is not marked.
    pub fn trimmed(&mut self, assembly: AssemblyId) -> Result<Vec<u8>> {
        self.blaming(assembly, |marker| marker.trim(assembly))
    }

    fn trim(&mut self, assembly: AssemblyId) -> Result<Vec<u8>> {
        let (image, hints) = (self.world.image(assembly), self.hints(assembly)?);
        if image.cli_flags() & (IL_ONLY | IL_LIBRARY) == 0 {
            return Err(Error::new("it mixes native code with its IL"));
        }
        let mut writer = Writer::without_bodies(&image)?;
        for method in (1..=image.row_count(Table::MethodDef)).map(|row| MethodId { assembly, row }) {
            let token = method.token();
            match hints.substitutions.get(token) {
                _ if image.method_def(method.row)?.rva == 0 => {}
                _ if !self.marks.contains(Item::Method(method)) => writer.set_body(token, &MethodBody::REMOVED)?,
                Some(substitute) => match stub(substitute, &mut writer) {
                    Some(code) => writer.set_code(token, &code)?,
                    None => writer.set_body(token, &MethodBody::REMOVED)?,
                },
                None => {
                    let live = self.live_code(method)?.ok_or_else(|| Error::new("a method's body is not IL"))?;
                    let max_stack = live.body.max_stack.saturating_add(live.extra_stack());
                    writer.set_body(token, &MethodBody { code: &live.pruned(), max_stack, ..live.body.clone() })?;
                }
            }
        }
        Ok(writer.finish()?)
    }
}

fn stub(substitute: &Substitute, writer: &mut Writer) -> Option<Code> {
    let mut code = Code::new();
    match *substitute {
        Substitute::Removed => return None,
        Substitute::Nothing => &mut code,
        Substitute::Null => code.op(Opcode::Ldnull),
        Substitute::Int(value) => code.with(Opcode::LdcI4, value.into()),
        Substitute::Long(value) => code.with(Opcode::LdcI8, value),
        Substitute::Float(value) => code.with(Opcode::LdcR4, value.to_bits().into()),
        Substitute::Double(value) => code.with(Opcode::LdcR8, value.to_bits() as i64),
        Substitute::Text(ref text) => code.token(Opcode::Ldstr, writer.user_string(text)),
    }
    .op(Opcode::Ret);
    Some(code)
}
