//! A type of a dynamic assembly that is needed before its `CreateType` has been called.

use super::name::qualified;
use crate::{Assembly, Result};
use ilrun_metadata::{Table, Token};

impl Assembly {
    pub(super) fn is_unfinished(self, row: u32) -> bool {
        self.image().draft().is_some_and(|draft| !draft.is_finished(Token::new(Table::TypeDef, row)))
    }

    /// Raises `TypeResolve`, whose handler may create the type. Only one of the program's own threads can ask.
    pub(super) fn ask_to_finish(self, row: u32) -> Result<()> {
        let (runtime, definition) = (self.runtime(), self.image().type_def(row)?);
        let missing = || self.missing_type(definition.namespace, definition.name);
        runtime.with_current_thread(|thread| {
            let (thread, &(assembly, _)) = thread.zip(self.objects.get()).ok_or_else(missing)?;
            let class = runtime.corelib_type("System.Runtime.Loader", "AssemblyLoadContext")?;
            let name = thread.new_string(&qualified(definition.namespace, definition.name))?;
            let raise = || thread.call(class.find_method("OnTypeResolve", 2)?, &[assembly.into(), name.into()]);
            // The loader may drop an error, so an exception from a handler must not be left under way.
            match thread.catching(raise)? {
                Ok(_) if !self.is_unfinished(row) => Ok(()),
                Ok(_) => Err(missing()),
                Err(thrown) => Err(missing().caused_by_object(thrown)),
            }
        })
    }
}
