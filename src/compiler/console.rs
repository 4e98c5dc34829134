//! Evaluates what is typed at a game's console.

use crate::{Engine, Instance, Object, Result, Task};
use ilrun_sdk::{Dialect, Library};
use ilrun_vm::MappedImage;

fn library_of(code: &str) -> Library {
    let mut library = Library::new("ilrun.Console", Dialect::Script);
    library.files.push(("console.cs".to_owned(), code.to_owned()));
    library
}

impl Engine {
    /// Starts the compiler now, as behind a loading screen, so that the first edit or [`Instance::eval`] need not.
    pub fn start_compiler(&self) -> Result<()> {
        self.compiler()
            .compile_warm(&library_of("string.Join($\"{1}\", new[] { 2 }.Select(n => n + 1))"), true)
            .map(drop)
    }
}

impl Instance {
    /// Runs an expression, or statements that may end with one, and gives its value unless that is null or there is none.
    ///
    /// The code may `await`, and may use all that the host has loaded, private or not. Its variables end with it.
    pub fn eval(&self, code: &str) -> Result<Option<Object>> {
        let mut library = library_of(code);
        library.references = self.enter(|_| {
            let content = |(script, _pin): (ilrun_vm::Assembly, _)| script.image().bytes().to_vec();
            Ok(self.host().scripts.newest().into_iter().map(content).collect())
        })?;
        let (bytes, _) = self.host().engine.compiler().compile_warm(&library, true)?;
        let assembly = self.add_editable(MappedImage::from_bytes(bytes), true)?;
        let start =
            assembly.class("Submission#0")?.function::<fn(Vec<Option<Object>>) -> Task<Option<Object>>>("<Factory>")?;
        let task = start.call(self, vec![None, None])?;
        // A wait would run other continuations too.
        task.poll(self)?.map_or_else(|| task.wait(self), Ok)
    }
}
