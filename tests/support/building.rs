//! Builds assemblies that refer to each other, with the SDK's compilers on dotnet.
#![allow(dead_code, reason = "few test binaries need it")]

use std::fs;
use std::path::{Path, PathBuf};

use super::{Run, Sandbox, sdk};

pub const CSC: &str = "Roslyn/bincore/csc.dll";

pub fn in_sdk(path: &str) -> PathBuf {
    sdk().root().join("sdk").join(sdk().version().to_string()).join(path)
}

pub fn framework() -> PathBuf {
    ilrun_sdk::Locator::from_env().framework().unwrap().dir().to_owned()
}

/// Compiler options that refer to the parts of the framework that these programs use.
pub fn references() -> Vec<String> {
    let names = [
        "System.Private.CoreLib",
        "System.Runtime",
        "System.Console",
        "System.Linq",
        "netstandard",
        "Microsoft.VisualBasic.Core",
    ];
    names.map(|name| format!("-r:{}/{name}.dll", framework().display())).into()
}

impl Sandbox {
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let file = self.path(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, contents).unwrap();
        file
    }

    pub fn compile_on_dotnet(&self, compiler: &str, options: &[&str]) {
        let mut dotnet = sdk().dotnet();
        Run::of(dotnet.current_dir(self.path("")).arg(in_sdk(compiler)).args(references()).args(options)).exits(0);
    }

    /// Compiles C# to `output`: a program if its name is `app.dll`, else a library.
    pub fn build(&self, output: &str, code: &str, options: &[&str]) {
        self.write("source.cs", code);
        self.write(output, "");
        let kind = if output.ends_with("app.dll") { "-t:exe" } else { "-t:library" };
        self.compile_on_dotnet(CSC, &[&["-nostdlib", kind, &format!("-out:{output}"), "source.cs"], options].concat());
    }
}
