//! The identity of an assembly, or what a program asks for when it wants one.

use crate::{Assembly, MappedImage, Result};
use ilrun_metadata::flags::assemblies::PUBLIC_KEY;
use std::fmt;

/// A type's name after its namespace, if it has one.
pub(crate) fn qualified(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

#[derive(Clone, Debug)]
pub struct AssemblyName {
    pub name: String,
    /// Parts that are left open are [`AssemblyName::ANY_VERSION`].
    pub version: [u16; 4],
    /// Empty for the neutral culture.
    pub culture: Option<String>,
    /// The public key if `flags` says so, else its token.
    pub key: Option<Vec<u8>>,
    pub flags: u32,
}

impl AssemblyName {
    pub const ANY_VERSION: u16 = u16::MAX;

    /// What tells assemblies apart within one load context.
    pub(super) fn identity(name: &str, culture: &str) -> String {
        format!("{name}/{culture}").to_lowercase()
    }

    pub(super) fn own_identity(&self) -> String {
        AssemblyName::identity(&self.name, self.culture.as_deref().unwrap_or_default())
    }
}

impl MappedImage {
    pub fn full_name(&self) -> Result<AssemblyName> {
        let row = self.image().assembly(1)?;
        Ok(AssemblyName {
            name: row.name.into(),
            version: [row.major, row.minor, row.build, row.revision],
            culture: Some(row.culture.into()),
            key: Some(row.public_key.into()),
            flags: row.flags | PUBLIC_KEY,
        })
    }
}

impl Assembly {
    /// Whether it may stand in for the version that a name asks for: any that is not newer than its own.
    pub fn is_new_enough(self, wanted: &AssemblyName) -> bool {
        let stated = wanted.version.iter().take_while(|&&part| part != AssemblyName::ANY_VERSION);
        let own = self.image().assembly(1).map(|row| [row.major, row.minor, row.build, row.revision]);
        own.is_ok_and(|own| own.iter().ge(stated))
    }

    pub fn full_name(self) -> Result<AssemblyName> {
        self.file.full_name()
    }

    /// What an AssemblyRef row asks for.
    pub fn referenced_name(self, row: u32) -> Result<AssemblyName> {
        let row = self.image().assembly_ref(row)?;
        Ok(AssemblyName {
            name: row.name.into(),
            version: [row.major, row.minor, row.build, row.revision],
            culture: Some(row.culture.into()),
            key: Some(row.public_key.into()),
            flags: row.flags,
        })
    }
}

/// As `AssemblyName.FullName` writes it.
impl fmt::Display for AssemblyName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for character in self.name.chars() {
            write!(f, "{}{character}", if ",='\"\\".contains(character) { "\\" } else { "" })?;
        }
        for (index, part) in self.version.iter().take_while(|&&part| part != Self::ANY_VERSION).enumerate() {
            write!(f, "{}{part}", if index == 0 { ", Version=" } else { "." })?;
        }
        let culture = self.culture.as_deref().filter(|culture| !culture.is_empty());
        write!(f, ", Culture={}, PublicKeyToken=", culture.unwrap_or("neutral"))?;
        let token = match self.key.as_deref() {
            None | Some([]) => return f.write_str("null"),
            Some(token) if self.flags & PUBLIC_KEY == 0 => token.to_vec(),
            Some(key) => sha1_smol::Sha1::from(key).digest().bytes().into_iter().rev().take(8).collect(),
        };
        token.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// As `Assembly.FullName` writes it.
impl fmt::Display for Assembly {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.full_name() {
            Ok(name) => name.fmt(f),
            Err(_) => f.write_str(self.name()),
        }
    }
}
