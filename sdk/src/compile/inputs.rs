//! Finds all that could go into a `dotnet build` of a file, without running MSBuild.
//!
//! The answer errs on the side of too much, which costs a needless build and never a stale program. Conditions are not
//! evaluated: every definition of a property counts, and every value that could name a file is taken to. Where that is
//! not enough, as with a target, which can read anything, there is no answer, and the file is built on every run.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use walkdir::WalkDir;
use xml::reader::{EventReader, XmlEvent};

use super::{Key, Source};

/// MSBuild imports these from the source's folder or one above, before the directives and after them.
const EARLY_IMPORTS: [&str; 2] = ["Directory.Build.props", "Directory.Packages.props"];
const LATE_IMPORT: &str = "Directory.Build.targets";
const RESPONSE_FILES: [&str; 2] = ["Directory.Build.rsp", "MSBuild.rsp"];
/// These bear on the tools, the packages and the warnings, and not on what a file without directives means.
const SETTINGS: [&str; 6] =
    ["global.json", "NuGet.Config", "NuGet.config", "nuget.config", ".editorconfig", ".globalconfig"];

/// What an SDK adds from the source's folder, if it is not the plain one or is told to.
const DEFAULT_ITEMS: &str = "**/*.cs;**/*.resx;**/*.json;**/*.config;**/*.razor;**/*.cshtml;**/*.css;wwwroot/**";

/// Beyond these, leaving it to MSBuild is no slower.
const MOST_VALUES: usize = 64;
const MOST_ENTRIES_LISTED: usize = 50_000;

fn above<'a>(source: &'a Source, names: &'a [&str]) -> impl Iterator<Item = PathBuf> {
    source.dir().ancestors().flat_map(|dir| names.iter().map(|name| dir.join(name))).filter(|file| file.is_file())
}

/// Whether a file in or above the source's folder has a say in what the source means.
pub(super) fn has_build_files(source: &Source) -> bool {
    [&EARLY_IMPORTS[..], &[LATE_IMPORT], &RESPONSE_FILES].iter().any(|names| above(source, names).next().is_some())
}

/// Adds the state of the inputs to `key`, if they can be known.
pub(super) fn extend_key(key: Key, source: &Source) -> Option<Key> {
    let mut survey = Survey { project_dir: source.dir().to_owned(), ..Survey::default() };
    survey.files.extend(above(source, &SETTINGS));
    for file in above(source, &RESPONSE_FILES) {
        // An option can set any property.
        let is_comment = |line: &str| line.trim().is_empty() || line.trim().starts_with('#');
        fs::read_to_string(file).ok()?.lines().all(is_comment).then_some(())?;
    }
    above(source, &EARLY_IMPORTS).collect::<Vec<_>>().iter().rev().try_for_each(|file| survey.import(file))?;
    source.directives().iter().try_for_each(|directive| survey.directive(directive, &source.path))?;
    above(source, &[LATE_IMPORT]).try_for_each(|file| survey.import(&file))?;
    // Items see the last value of each property.
    for (text, file, role) in std::mem::take(&mut survey.item_values) {
        survey.value(&text, &file, role)?;
    }

    let key = survey.variables.iter().fold(key, |key, (name, value)| key.with(name).with(value));
    let stamped =
        survey.files.iter().filter(|file| **file != source.path).filter_map(|file| Some((file, stamp(file)?)));
    Some(stamped.fold(key, |key, (file, stamp)| key.with(file.as_os_str().as_encoded_bytes()).with(stamp)))
}

/// Changes whenever the file does: unlike the time of modification, that of the last change cannot be put back.
fn stamp(path: &Path) -> Option<String> {
    let file = fs::metadata(path).ok()?;
    Some(if file.is_dir() {
        String::new()
    } else {
        format!("{:?}", (file.len(), file.ino(), file.ctime(), file.ctime_nsec()))
    })
}

/// What a value is to the build.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Names files, so it has to be understood.
    Paths,
    /// May name a file.
    Other,
}

/// Every text that an expression may come to, if that is known.
type Values = Option<Vec<String>>;

/// Its methods give `None` where the inputs cannot be known.
#[derive(Default)]
struct Survey {
    project_dir: PathBuf,
    /// By their names in lower case.
    properties: BTreeMap<String, Values>,
    /// The environment variables that have been read as properties.
    variables: BTreeMap<String, String>,
    imported: BTreeSet<PathBuf>,
    files: BTreeSet<PathBuf>,
    item_values: Vec<(String, PathBuf, Role)>,
}

impl Survey {
    fn directive(&mut self, directive: &str, source: &Path) -> Option<()> {
        let (kind, rest) = directive.split_once(char::is_whitespace)?;
        match (kind, rest.trim()) {
            ("property", rest) => {
                let (name, value) = rest.split_once('=')?;
                self.define(name.trim(), value.trim().trim_matches('"'), source, false)
            }
            ("package", rest) => self.value(rest, source, Role::Other),
            ("sdk", "Microsoft.NET.Sdk") => Some(()),
            ("sdk", _) => self.value(DEFAULT_ITEMS, source, Role::Paths),
            _ => None,
        }
    }

    fn import(&mut self, file: &Path) -> Option<()> {
        self.files.insert(file.to_owned());
        if !file.is_file() || !self.imported.insert(file.canonicalize().ok()?) {
            return Some(());
        }
        // The open elements, each with its condition, and the text of the innermost.
        let (mut open, mut text) = (Vec::<(String, String)>::new(), String::new());
        for event in EventReader::new(&fs::read(file).ok()?[..]) {
            match event.ok()? {
                XmlEvent::StartElement { name, attributes, .. } => {
                    let (name, mut condition) = (name.local_name.to_ascii_lowercase(), String::new());
                    if ["target", "usingtask", "projectreference", "sdk"].contains(&&*name) {
                        return None;
                    }
                    for attribute in attributes {
                        match (&*name, &*attribute.name.local_name.to_ascii_lowercase()) {
                            (_, "sdk") => return None,
                            (_, "condition") => condition = attribute.value,
                            ("import", "project") => self.import_all(&attribute.value, file)?,
                            (_, "exclude" | "remove") => {}
                            (_, attribute_name) => self.item_value(attribute_name, attribute.value, file),
                        }
                    }
                    self.condition(&condition, file)?;
                    open.push((name, condition));
                    text.clear();
                }
                XmlEvent::Characters(part) | XmlEvent::CData(part) => text += &part,
                XmlEvent::EndElement { .. } => {
                    let (name, text) = (&open.last()?.0, std::mem::take(&mut text));
                    if open.iter().rev().nth(1).is_some_and(|(parent, _)| parent == "propertygroup") {
                        // A condition on the property itself only gives it a default.
                        let is_default =
                            |condition: &str| condition.to_ascii_lowercase().contains(&format!("$({name})"));
                        let is_optional =
                            open.iter().any(|(_, condition)| !condition.is_empty() && !is_default(condition));
                        self.define(name, text.trim(), file, is_optional)?;
                    } else {
                        self.item_value(name, text, file);
                    }
                    open.pop();
                }
                _ => {}
            }
        }
        Some(())
    }

    fn import_all(&mut self, expression: &str, file: &Path) -> Option<()> {
        // The usual way to chain to the next such file above, all of which are read anyway.
        let is_implicit = EARLY_IMPORTS.iter().chain(&[LATE_IMPORT]).any(|name| expression.contains(name));
        if is_implicit && expression.contains("OfFileAbove") {
            return Some(());
        }
        let values = self.expand(expression, file)??;
        matches(&values, file.parent()?)?.iter().try_for_each(|imported| self.import(imported))
    }

    fn item_value(&mut self, name: &str, text: String, file: &Path) {
        let role = if ["include", "hintpath"].contains(&name) { Role::Paths } else { Role::Other };
        self.item_values.push((text, file.to_owned(), role));
    }

    fn condition(&mut self, condition: &str, file: &Path) -> Option<()> {
        self.expand(condition, file)?;
        for (start, _) in condition.to_ascii_lowercase().match_indices("exists") {
            let argument = condition[start..].split_once('(')?.1;
            let values = self.expand(argument[..closing_parenthesis(argument)?].trim_matches([' ', '\'']), file)??;
            // An import's condition is relative to its own file.
            self.files
                .extend(matches(&values, file.parent()?)?.into_iter().chain(matches(&values, &self.project_dir)?));
        }
        Some(())
    }

    /// An optional property may keep a value that the SDK gave it.
    fn define(&mut self, name: &str, expression: &str, file: &Path, is_optional: bool) -> Option<()> {
        let name = name.to_ascii_lowercase();
        if name.starts_with("enabledefault") && !expression.eq_ignore_ascii_case("false") {
            self.value(DEFAULT_ITEMS, file, Role::Paths)?;
        }
        // Such as CustomAfterMicrosoftCommonTargets, which the SDK imports.
        if [".props", ".targets"].iter().any(|suffix| expression.ends_with(suffix)) {
            self.import_all(expression, file)?;
        }
        self.value(expression, file, Role::Other)?;
        let values = self.expand(expression, file)?;
        let inherited = self.variable(&name);
        let earlier =
            self.properties.remove(&name).unwrap_or_else(|| (!is_optional).then(|| Vec::from_iter(inherited)));
        self.properties.insert(name, earlier.zip(values).map(|(earlier, values)| [earlier, values].concat()));
        Some(())
    }

    fn value(&mut self, expression: &str, file: &Path, role: Role) -> Option<()> {
        match (self.expand(expression, file)?, role) {
            (Some(values), Role::Paths) => self.files.extend(matches(&values, &self.project_dir)?),
            (None, Role::Paths) => return None,
            (values, Role::Other) => {
                let values = values.unwrap_or_default();
                let paths = specifications(&values).map(|path| self.project_dir.join(path));
                self.files.extend(paths.filter(|path| path.is_file()));
            }
        }
        Some(())
    }

    fn variable(&mut self, name: &str) -> Option<String> {
        let (_, value) = env::vars_os().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(self.variables.entry(name.to_owned()).or_insert_with(|| value.to_string_lossy().into()).clone())
    }

    fn expand(&mut self, expression: &str, file: &Path) -> Option<Values> {
        let Some((before, rest)) = expression.split_once("$(") else {
            // Escapes, metadata and transformed items. A plain `@(Items)` names files that have been seen already.
            let is_plain = !expression.contains('%') && !expression.contains("->");
            return Some(is_plain.then(|| vec![expression.to_owned()]));
        };
        let end = closing_parenthesis(rest)?;
        let parts = [
            self.expand(before, file)?,
            self.reference(rest[..end].trim(), file)?,
            self.expand(&rest[end + 1..], file)?,
        ];
        Some(parts.into_iter().try_fold(vec![String::new()], |starts, ends| {
            let ends = ends.filter(|ends| starts.len() * ends.len() <= MOST_VALUES)?;
            Some(starts.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).collect())
        }))
    }

    /// What is between `$(` and `)`.
    fn reference(&mut self, reference: &str, file: &Path) -> Option<Values> {
        let name = reference.to_ascii_lowercase();
        if name.starts_with('[') {
            // Other functions read files, the clock or the environment.
            let is_pure =
                ["[msbuild]::", "[system.io.path]::", "[system.string]::"].iter().any(|class| name.starts_with(class));
            (is_pure && !name.contains("fileabove")).then_some(())?;
            return self.expand(reference, file).map(|_| None);
        }
        if let Some((property, _method)) = name.split_once('.') {
            self.variable(property);
            return self.expand(reference, file).map(|_| None);
        }
        let known = |path: &Path| Some(vec![path.to_str()?.to_owned()]);
        Some(match &*name {
            "msbuildthisfiledirectory" => known(&file.parent()?.join("")),
            "msbuildprojectdirectory" => known(&self.project_dir),
            _ => {
                let inherited = self.variable(&name).map(|value| vec![value]);
                self.properties.get(&name).cloned().unwrap_or(inherited)
            }
        })
    }
}

/// Where the parenthesis closes that has opened just before `text`.
fn closing_parenthesis(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    })
}

fn specifications(values: &[String]) -> impl Iterator<Item = String> {
    let parts = values.iter().flat_map(|value| value.split(';')).map(str::trim);
    parts.filter(|part| !part.is_empty()).map(|part| part.replace('\\', "/"))
}

/// The paths that lists of paths and wildcards name. A wildcard is taken to match all files with its ending.
fn matches(values: &[String], base: &Path) -> Option<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for specification in specifications(values) {
        let Some((first, last)) = specification.find(['*', '?']).zip(specification.rfind(['*', '?', '/'])) else {
            paths.push(base.join(specification));
            continue;
        };
        let (dir, pattern) = specification.split_at(specification[..first].rfind('/').map_or(0, |slash| slash + 1));
        let ending = specification[last + 1..].to_ascii_lowercase();
        let depth = if pattern.contains("**") { usize::MAX } else { pattern.split('/').count() };
        let mut entries = WalkDir::new(base.join(dir)).follow_links(true).max_depth(depth).into_iter().flatten();
        let has_ending = |name: &[u8]| name.ends_with(ending.as_bytes());
        let files = entries.by_ref().take(MOST_ENTRIES_LISTED).filter(|entry| {
            entry.file_type().is_file() && has_ending(entry.file_name().to_ascii_lowercase().as_encoded_bytes())
        });
        paths.extend(files.map(walkdir::DirEntry::into_path));
        entries.next().is_none().then_some(())?;
    }
    Some(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether making `file` changes the key of `app/a.cs`, and changing it does so again. None if there is no key.
    fn notices(directives: &str, props: &str, file: &str) -> Option<bool> {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        };
        write("app/a.cs", directives);
        write("Directory.Build.props", &format!("\u{feff}<!-- shared -->\r\n<Project>{props}</Project>"));
        write(
            "eng/more.props",
            r#"<Project><ItemGroup><Compile Include="$(MSBuildThisFileDirectory)More.cs"/></ItemGroup></Project>"#,
        );
        let key = || Some(extend_key(Key::default(), &Source::read(&root.path().join("app/a.cs")).unwrap())?.name());
        let before = key()?;
        write(file, "<Project/>");
        let made = key()?;
        write(file, "<Project />");
        Some(before != made && made != key()?)
    }

    #[test]
    fn items_are_followed_through_wildcards_and_properties() {
        let cases = [
            ("Own.cs", "app/Own.cs", Some(true)),
            ("Own.cs", "app/Other.cs", Some(false)),
            (r"a.txt; ..\lib\**\*.cs", "lib/deep/New.CS", Some(true)),
            ("../lib/**/*.cs", "lib/notes.txt", Some(false)),
            ("../lib/*.cs", "lib/deep/New.cs", Some(false)),
            ("../lib/*/data", "lib/deep/data", Some(true)),
            ("$(shared)/**", "lib/a/b", Some(true)),
            ("$(MSBuildProjectDirectory)/x?.cs", "app/x1.cs", Some(true)),
            ("$(SetByTheSdk)/x.cs", "x.cs", None),
            ("$(Optional)x.cs", "x.cs", None),
            ("@(Compile->'%(Filename).txt')", "app/a.txt", None),
        ];
        for (include, file, expected) in cases {
            let props = format!(
                r#"<ItemGroup><Compile Include="{include}"/></ItemGroup>
                <PropertyGroup><Shared Condition="'$(Shared)' == ''">$(MSBuildThisFileDirectory)lib</Shared></PropertyGroup>
                <PropertyGroup Condition="'$(Configuration)' == 'Release'"><Optional>release/</Optional></PropertyGroup>"#
            );
            assert_eq!(notices("", &props, file), expected, "{include} {file}");
        }
    }

    #[test]
    fn imports_conditions_and_directives_are_followed() {
        let chain = r#"<Import Project="$([MSBuild]::GetPathOfFileAbove('Directory.Build.props', '../'))"/>"#;
        let cases = [
            ("", r#"<Import Project="eng/*.props"/>"#, "eng/More.cs", Some(true)),
            ("", r#"<Import Project="mine.props" Condition="Exists('mine.props')"/>"#, "mine.props", Some(true)),
            ("", r#"<PropertyGroup Condition="exists('$(MSBuildThisFileDirectory)dry')"/>"#, "dry", Some(true)),
            (
                "",
                "<ItemGroup><Reference Include='A'><HintPath>../A.dll</HintPath></Reference></ItemGroup>",
                "A.dll",
                Some(true),
            ),
            ("", chain, "app/Directory.Build.targets", Some(true)),
            ("#:property AssemblyOriginatorKeyFile=key.snk", "", "app/key.snk", Some(true)),
            ("#:property EnableDefaultCompileItems=true", "", "app/b.cs", Some(true)),
            ("#:sdk Microsoft.NET.Sdk.Web", "", "app/appsettings.json", Some(true)),
            ("#:package A@1", "", "app/appsettings.json", Some(false)),
            ("#:project ../lib", "", "x", None),
            ("", "<Target Name='Generate'/>", "x", None),
            ("", "<PropertyGroup><Version>$([System.IO.File]::ReadAllText('x'))</Version></PropertyGroup>", "x", None),
            ("", "<Unclosed>", "x", None),
        ];
        for (directives, props, file, expected) in cases {
            assert_eq!(notices(directives, props, file), expected, "{directives}{props}");
        }
    }
}
