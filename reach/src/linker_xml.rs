//! Reads the XML that descriptors and substitutions share, and finds what its elements name.

use xml::ParserConfig;
use xml::reader::XmlEvent;

use crate::world::{AssemblyId, FieldId, Found, MethodId, TypeId, World};
use crate::{Error, Result};

const MAX_DEPTH: usize = 32;

/// The settings of a program's `runtimeconfig.json`, among which are its feature switches.
pub(crate) struct Features(pub Vec<(String, String)>);

impl Features {
    pub fn get(&self, name: &str) -> Option<bool> {
        self.0.iter().rfind(|(known, _)| known == name)?.1.to_lowercase().parse().ok()
    }
}

#[derive(Default)]
pub(crate) struct Node {
    pub tag: String,
    attributes: Vec<(String, String)>,
    pub children: Vec<Node>,
    /// Whether it had any children, before those for other features were dropped.
    pub lists_members: bool,
}

impl Node {
    /// The `<linker>` element, without the elements that do not apply with these features.
    pub fn parse(bytes: &[u8], features: &Features) -> Result<Self> {
        // Editors often save UTF-8 under a declaration that says otherwise.
        let mut reader = ParserConfig::new().ignore_invalid_encoding_declarations(true).create_reader(bytes);
        let mut open = Vec::<Node>::new();
        let invalid = |cause: &dyn std::fmt::Display| Error::new(format_args!("not valid linker XML: {cause}"));
        loop {
            match reader.next().map_err(|cause| invalid(&cause))? {
                XmlEvent::StartElement { .. } if open.len() == MAX_DEPTH => {
                    return Err(invalid(&"its elements nest too deeply"));
                }
                XmlEvent::StartElement { name, attributes, .. } => {
                    let attributes = attributes.into_iter().map(|pair| (pair.name.local_name, pair.value)).collect();
                    open.push(Self { tag: name.local_name, attributes, ..Self::default() });
                }
                XmlEvent::EndElement { .. } => match (open.pop().unwrap_or_default(), open.last_mut()) {
                    (node, Some(parent)) => {
                        parent.lists_members = true;
                        parent.children.extend(node.applies(features).then_some(node));
                    }
                    (root, None) if root.tag != "linker" => return Err(invalid(&"its root is not <linker>")),
                    (root, None) => return Ok(if root.applies(features) { root } else { Self::default() }),
                },
                XmlEvent::EndDocument => return Err(invalid(&"it ends before </linker>")),
                _ => {}
            }
        }
    }

    fn applies(&self, features: &Features) -> bool {
        self.get("feature").is_none_or(|feature| match features.get(feature) {
            Some(value) => self.flag("featurevalue") == Some(value),
            None => self.flag("featuredefault") == Some(true),
        })
    }

    pub fn get(&self, attribute: &str) -> Option<&str> {
        self.attributes.iter().find(|(name, _)| name == attribute).map(|(_, value)| value.as_str())
    }

    pub fn flag(&self, attribute: &str) -> Option<bool> {
        self.get(attribute)?.to_lowercase().parse().ok()
    }

    /// What it calls its subject.
    pub fn label(&self) -> &str {
        ["fullname", "name", "signature"].into_iter().find_map(|attribute| self.get(attribute)).unwrap_or_default()
    }

    /// The name of the field, property or event that it stands for.
    pub fn member_name(&self) -> &str {
        self.label().rsplit(' ').next().unwrap_or_default()
    }

    /// The types that a `<type>` or a `<namespace>` stands for. In a name, `*` stands for any text.
    pub fn types<'a>(&self, world: &mut World<'a>, assembly: AssemblyId) -> Result<Vec<Found<'a>>> {
        let pattern = self.label().replace('+', "/");
        if self.tag == "type" && !pattern.contains('*') {
            return Ok(world.type_named(assembly, &pattern)?.into_iter().collect());
        }
        let is_match = |name: &str| match self.tag.as_str() {
            "namespace" => name.split('/').next().and_then(|outer| Some(outer.rsplit_once('.')?.0)) == Some(&pattern),
            _ => matches_wildcards(&pattern, name),
        };
        Ok(world.types_in(assembly).filter(|&ty| is_match(&world.type_name(ty))).map(Found::from).collect())
    }

    /// The methods that a `<method>` stands for.
    pub fn methods(&self, world: &mut World, ty: TypeId) -> Result<Vec<MethodId>> {
        let Some(signature) = self.get("signature") else { return Ok(world.methods_named(ty, self.label())) };
        let methods = world.methods_of(ty);
        methods
            .filter_map(|method| world.has_signature(method, signature).map(|is| is.then_some(method)).transpose())
            .collect()
    }

    pub fn field(&self, world: &World, ty: TypeId) -> Option<FieldId> {
        world.field_named(ty, self.member_name())
    }
}

fn matches_wildcards(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split('*');
    let ends = pieces.next().zip(pieces.next_back());
    let middle = ends.and_then(|(first, last)| name.strip_prefix(first)?.strip_suffix(last));
    middle.and_then(|middle| pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}
