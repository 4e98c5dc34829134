//! Does the work of dotnet's host: finds a program's assembly, settings, framework and files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ilrun::internal::Launcher;
use ilrun_sdk::{
    Assets, Children, Dialect, Executable, Framework, HostOptions, Locator, RollForward, RuntimeConfig, Sdk, Version,
};

use super::Result;
use super::run::{build, cannot_run, kept};

/// The options of `dotnet exec`.
#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Options of dotnet's host")]
#[group(skip)]
pub struct Args {
    /// Use this in place of the program's runtimeconfig.json
    #[arg(long, value_name = "FILE")]
    runtimeconfig: Option<PathBuf>,

    /// Use this in place of the program's deps.json, and its folder as the program's
    #[arg(long, value_name = "FILE")]
    depsfile: Option<PathBuf>,

    /// Look for packages in this folder too. May be repeated
    #[arg(long, value_name = "DIR")]
    additionalprobingpath: Vec<PathBuf>,

    /// Further deps.json files, or folders of them, with colons between
    #[arg(long, value_name = "PATHS", value_delimiter = ':')]
    additional_deps: Vec<PathBuf>,

    /// How much newer the framework may be than the program asks for: Disable, LatestPatch, Minor, LatestMinor, Major or
    /// LatestMajor [default: any .NET 10]
    #[arg(long, value_name = "POLICY")]
    roll_forward: Option<RollForward>,

    /// Use exactly this version of the framework
    #[arg(long, value_name = "VERSION")]
    fx_version: Option<Version>,
}

impl Args {
    fn options(&self) -> HostOptions {
        HostOptions {
            runtime_config: self.runtimeconfig.clone(),
            deps_file: self.depsfile.clone(),
            probing_paths: self.additionalprobingpath.clone(),
            additional_deps: self.additional_deps.clone(),
            roll_forward: self.roll_forward,
            framework_version: self.fx_version.clone(),
        }
    }
}

/// All that an instance needs to run a program.
pub struct Application {
    pub assembly: PathBuf,
    /// Where files that nothing lists are looked for.
    pub folder: PathBuf,
    pub framework: Framework,
    pub properties: Vec<(String, String)>,
    pub launch: Launch,
}

/// How the program was started.
#[derive(Debug)]
pub struct Launch {
    process_path: Option<PathBuf>,
    unpacked: Option<PathBuf>,
    children: Children,
    /// The framework that the user named, which children get too.
    framework: Option<Framework>,
}

impl Application {
    /// `dialect` is that of a C# file, if the program is one.
    pub fn find(
        path: &Path,
        dialect: Option<Dialect>,
        named: Option<Framework>,
        host: &Args,
        locator: &Locator,
    ) -> Result<Application> {
        let (mut properties, mut executable, mut single_file) = (Vec::new(), None, None);
        let assembly = if let Some(dialect) = dialect {
            let script = kept(build(path, dialect, locator)?.install()?);
            properties.push(property("APP_CONTEXT_BASE_DIRECTORY", &script.base_directory().join("")));
            script.assembly.clone()
        } else {
            match Executable::at(path)? {
                Executable::Assembly(assembly) => assembly,
                Executable::Apphost { path, assembly } => {
                    executable = Some(path);
                    assembly
                }
                Executable::SingleFile(file) => {
                    let unpacked = kept(file.unpack(locator.cache().map_err(|error| cannot_run(path, error))?)?);
                    executable = Some(file.path.clone());
                    single_file = Some(file);
                    unpacked.assembly.clone()
                }
            }
        };
        // The user has never seen the files within a single file.
        let is_packed = single_file.is_some();
        let named_in = |error| if is_packed { cannot_run(path, error) } else { error.to_string() };
        let config = RuntimeConfig::with(&assembly, host.options()).map_err(named_in)?;
        let file = fs::canonicalize(&assembly).unwrap_or_else(|_| assembly.clone());
        let deps_file = host.depsfile.as_ref().and_then(|named| fs::canonicalize(named).ok());
        let mut folder = deps_file.as_ref().unwrap_or(&file).parent().unwrap_or(&file).to_owned();
        let children = Children::of(&file, executable);

        // A single file has the native half of its class library built into CoreCLR, so it needs an installed one.
        let is_self_contained = config.is_self_contained && !is_packed;
        let own = assembly.parent().filter(|_| is_self_contained).and_then(|folder| Framework::at(folder).ok());
        let found = named.clone().or(own).or_else(|| children.sdk()?.framework());
        let found = found.map_or_else(|| locator.framework(), Ok).map_err(|error| cannot_run(path, error))?;
        let framework = config.base_framework(found, &assembly)?;

        let (mut assets, mut unpacked) = (Assets::of(&assembly, &config, &framework).map_err(named_in)?, None);
        if let Some(single_file) = single_file {
            let beside = single_file.path.parent().unwrap_or(&single_file.path).to_owned();
            assets.native_folders.extend([folder.clone(), beside.clone()]);
            assets.resource_roots.extend([folder.clone(), beside.clone()]);
            unpacked = (!single_file.runs_from_files).then(|| std::mem::replace(&mut folder, beside));
        }
        properties.extend(assets.host_properties(&framework));
        properties.extend(children.sdk().and_then(Sdk::resolver_library).map(|it| property("HOSTFXR_PATH", &it)));
        let properties = [config.properties, properties].concat();
        let launch = Launch { process_path: children.process_path(), unpacked, children, framework: named };
        Ok(Application { assembly, folder, framework, properties, launch })
    }
}

fn property(name: &str, path: &Path) -> (String, String) {
    (name.to_owned(), path.to_string_lossy().into_owned())
}

impl Launcher for Launch {
    fn process_path(&self) -> Option<&Path> {
        self.process_path.as_deref()
    }

    fn unpacked_folder(&self) -> Option<&Path> {
        self.unpacked.as_deref()
    }

    fn substitute(&self, program: &Path, arguments: &[OsString]) -> Option<Vec<OsString>> {
        let arguments = self.children.arguments_for(program, arguments)?;
        // What `dotnet` would run uses `dotnet`'s installation, which nothing in the environment need name.
        let by_dotnet = || self.children.sdk().filter(|_| program.ends_with("dotnet"))?.framework();
        let framework = self.framework.clone().or_else(by_dotnet);
        let framework = framework.into_iter().flat_map(|it| ["--framework".into(), it.dir().into()]);
        Some([env::current_exe().ok()?.into()].into_iter().chain(framework).chain(arguments).collect())
    }
}
