//! The pool of interned strings.

use crate::arguments::ObjectSlot;
use ilrun_gc::HandleKind;
use ilrun_vm::Result;

natives! {
    qcall {
        fn String_Intern(thread, text: ObjectSlot) -> Result<()> {
            let (runtime, string) = (thread.runtime(), text.object()?);
            let interned = runtime.interned(string.chars()).unwrap_or_else(|| {
                runtime.heap.new_handle(HandleKind::Strong, string.address());
                runtime.intern_object(string)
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
