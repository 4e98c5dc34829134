//! The pool of interned strings.

use crate::arguments::ObjectSlot;
use ilrun_vm::Result;

natives! {
    qcall {
        fn String_Intern(thread, text: ObjectSlot) -> Result<()> {
            let (runtime, string) = (thread.runtime(), text.object()?);
            let interned = runtime.interned(string.chars()).unwrap_or_else(|| {
                runtime.intern_object(string.root_for_good())
            });
            text.set(interned);
            Ok(())
        }

        fn String_IsInterned(thread, text: ObjectSlot) -> Result<()> {
            text.set(thread.runtime().interned(text.object()?.chars()));
            Ok(())
        }
    }
}
