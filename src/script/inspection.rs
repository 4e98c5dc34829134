//! Lists a class's fields and attributes, for a host's inspector.

use super::Class;
use crate::value::{Attempt, Crossing, spell};
use crate::{Object, Result, Value};
use ilrun_metadata::Blob;
use ilrun_metadata::flags::{fields, methods};
use ilrun_vm::Ty;

/// `Public | NonPublic | Instance | Static | DeclaredOnly`.
const ALL_DECLARED: u32 = 62;

/// A field, a constant or a property. [`Object::get`] and [`Class::get`] read it by its name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Field {
    /// As it was declared.
    pub name: String,
    /// As C# writes it, without namespaces: `List<int>`.
    pub type_name: String,
    /// Whether it belongs to the class, and not to each object.
    pub is_static: bool,
    /// Whether any code may read it.
    pub is_public: bool,
    /// Whether it can be set.
    pub is_writable: bool,
    /// An object for each attribute, whose properties have its values.
    pub attributes: Vec<Object>,
}

impl Class {
    /// The fields and then the properties of each base class and of its own, but for those that the compiler made.
    pub fn fields(&self) -> Result<Vec<Field>> {
        self.owner.cross(|cx| {
            let mut all = Vec::new();
            for ty in self.ty.ancestry().collect::<Vec<_>>().into_iter().rev() {
                for field in
                    ty.fields().filter(|it| !it.name().starts_with('<') && it.flags & fields::RT_SPECIAL_NAME == 0)
                {
                    all.push(Field {
                        name: field.name().to_owned(),
                        type_name: spell(field.ty()?),
                        is_static: field.is_static(),
                        is_public: field.flags & fields::ACCESS_MASK == fields::PUBLIC,
                        is_writable: field.flags & (fields::INIT_ONLY | fields::LITERAL) == 0,
                        attributes: attributes_of(cx, reflect(cx, ty, "GetField", field.name())?)?,
                    });
                }
                for row in ty.assembly.image().properties_of(ty.row) {
                    let Some(property) = property(cx, ty, row)? else { continue };
                    all.retain(|overridden: &Field| overridden.name != property.name);
                    all.push(property);
                }
            }
            Ok(all)
        })
    }

    /// An object for each of its attributes, and for those that it inherits.
    pub fn attributes(&self) -> Result<Vec<Object>> {
        self.owner.cross(|cx| attributes_of(cx, Some(self.ty.object()?.on(cx.thread))))
    }
}

/// One that can be read, and is no indexer.
fn property(cx: Crossing, ty: Ty, row: u32) -> Attempt<Option<Field>> {
    let declared = ty.assembly.image().property(row).map_err(ilrun_vm::Error::from)?;
    let is_plain = Blob::new(declared.signature).method_header().is_ok_and(|header| header.param_count == 0);
    let accessor = |prefix| ty.method_rows_named(&format!("{prefix}{}", declared.name)).next();
    let Some(getter) = accessor("get_").filter(|_| is_plain).map(|row| ty.method(row)).transpose()? else {
        return Ok(None);
    };
    Ok(Some(Field {
        name: declared.name.to_owned(),
        type_name: spell(getter.signature()?.returns),
        is_static: getter.is_static(),
        is_public: getter.flags & methods::ACCESS_MASK == methods::PUBLIC,
        is_writable: accessor("set_").is_some(),
        attributes: attributes_of(cx, reflect(cx, ty, "GetProperty", declared.name)?)?,
    }))
}

/// The `MemberInfo` of this name.
fn reflect(cx: Crossing, ty: Ty, finder: &str, name: &str) -> ilrun_vm::Result<Option<ilrun_vm::Object>> {
    let (class, object) = (ty.runtime().corelib_type("System", "Type")?, ty.object()?);
    let find = object.ty().call_target(class.find_method_where(finder, 2, |parameters| parameters[1].is_enum())?)?;
    cx.thread.call_for_object(find, &[object.into(), cx.thread.new_string(name)?.into(), ALL_DECLARED.into()])
}

/// Those that the compiler adds are left out.
fn attributes_of(cx: Crossing, member: Option<ilrun_vm::Object>) -> Attempt<Vec<Object>> {
    let Some(member) = member else { return Ok(Vec::new()) };
    let get =
        cx.thread.runtime().corelib_type("System.Reflection", "MemberInfo")?.find_method("GetCustomAttributes", 1)?;
    let array = cx.thread.call_for_object(member.ty().call_target(get)?, &[member.into(), true.into()])?;
    // SAFETY: this is the address of the `object[]` that the method returns.
    let mut all = unsafe { Vec::<Object>::load(cx, get.signature()?.returns, (&raw const array).cast()) }?;
    all.retain(|it| it.target(cx).is_ok_and(|it| it.ty().namespace() != "System.Runtime.CompilerServices"));
    Ok(all)
}
