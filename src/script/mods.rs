//! Scripts that can be edited and unloaded while their instance runs. `ilrun_vm` calls each build of one an edition.

use super::{Assembly, matching};
use crate::value::{Attempt, Crossing};
use crate::{Error, ErrorKind, Instance, Result};
use ilrun_metadata::Table;
use ilrun_vm::{LoadContext, MappedImage, Pin};
use parking_lot::Mutex;
use std::sync::Arc;

/// Only a full collection frees an earlier build, and a script that allocates little might not cause one for a long time.
const CHANGES_PER_COLLECTION: u32 = 32;

type Loaded = (ilrun_vm::Assembly, Pin);

/// What the host has loaded, in order.
#[derive(Default)]
pub(crate) struct Scripts {
    /// Of a mod, the first edition.
    loaded: Mutex<Vec<Loaded>>,
    /// Held, outside the runtime, to load or edit a mod. It counts the reloads and unloads.
    changing: Mutex<u32>,
}

impl Scripts {
    pub fn add(&self, assembly: ilrun_vm::Assembly) {
        let mut loaded = self.loaded.lock();
        if loaded.iter().all(|(other, _)| *other != assembly) {
            loaded.extend(assembly.lifetime.pin().map(|pin| (assembly, pin)));
        }
    }

    pub fn newest(&self) -> Vec<Loaded> {
        self.loaded.lock().iter().map(|(assembly, _)| assembly.newest_edition()).collect()
    }

    pub fn has_mod(&self, name: &str) -> bool {
        self.newest().iter().any(|(other, _)| other.is_editable() && other.name().eq_ignore_ascii_case(name))
    }
}

impl Instance {
    /// As [`Instance::load_bytes`], for a script that can then be [reloaded](Assembly::reload) and
    /// [unloaded](Assembly::unload). Mods that are loaded later may refer to it. The cache keeps none of its code.
    pub fn load_mod(&self, bytes: impl Into<Vec<u8>>) -> Result<Assembly> {
        self.load_mod_from(MappedImage::from_bytes(bytes.into()))
    }

    pub(crate) fn load_mod_from(&self, image: ilrun_vm::Result<MappedImage>) -> Result<Assembly> {
        let (scripts, _alone) = (&self.host().scripts, self.host().scripts.changing.lock());
        let assembly = self.add_editable(image, false)?;
        if scripts.newest().iter().any(|(other, _)| other.name().eq_ignore_ascii_case(assembly.name())) {
            let message =
                format!("a script named {} is loaded already. Reload it, or unload it first.", assembly.name());
            return Err(Error::new(ErrorKind::Load, message));
        }
        scripts.add(assembly.inner);
        Ok(assembly)
    }

    /// Loads an assembly that lives only as long as something uses it.
    pub(crate) fn add_editable(
        &self,
        image: ilrun_vm::Result<MappedImage>,
        sees_private_members: bool,
    ) -> Result<Assembly> {
        let image = image.map_err(load_error)?;
        self.cross(|cx| {
            let ((new, _pin), others) = add_edition(cx, image)?;
            new.make_editable(&others, sees_private_members);
            Ok(Assembly::new(self, new))
        })
    }
}

fn load_error(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Load, cause)
}

/// Loads a build, and binds it to the newest editions of the mods that it refers to. Gives those too.
fn add_edition(cx: Crossing, image: MappedImage) -> Attempt<(Loaded, Vec<ilrun_vm::Assembly>)> {
    let (runtime, pin) = (cx.thread.runtime(), cx.thread.new_lifetime()?);
    let load = || -> ilrun_vm::Result<_> {
        cx.instance.admit(&image)?;
        let new = runtime.add_unnamed_assembly(LoadContext::DEFAULT, pin.lifetime(), Arc::new(image))?;
        let (scripts, mut others) = (cx.instance.host().scripts.newest(), Vec::new());
        for row in 1..=new.image().row_count(Table::AssemblyRef) {
            let name = new.image().assembly_ref(row)?.name;
            if let Some(&(other, _)) =
                scripts.iter().find(|(it, _)| it.is_editable() && it.name().eq_ignore_ascii_case(name))
            {
                new.bind_reference(row, other)?;
                others.push(other);
            }
        }
        Ok((new, others))
    };
    let (new, others) = load().map_err(load_error)?;
    Ok(((new, pin), others))
}

impl Assembly {
    /// Puts a new build of a [mod](Instance::load_mod) in the place of the last, and gives the names of the methods that
    /// are new or have changed. Objects, statics, handles and delegates live on, and every later call runs the new code.
    ///
    /// An edit that would change what objects are made of is an [`ErrorKind::Edit`], and changes nothing.
    pub fn reload(&self, bytes: impl Into<Vec<u8>>) -> Result<Vec<String>> {
        self.reload_from(MappedImage::from_bytes(bytes.into()))
    }

    pub(crate) fn reload_from(&self, image: ilrun_vm::Result<MappedImage>) -> Result<Vec<String>> {
        let (name, image) = (self.name(), image.map_err(load_error)?);
        let refuse = |cause: &str| Error::new(ErrorKind::Edit, format!("cannot reload {name}: {cause}"));
        self.change(|cx| {
            let (last, _pin) = self.inner.newest_edition();
            match image.identity().map_err(load_error)? {
                identity if identity == last.file.identity()? => return Ok(Vec::new()),
                (other, _) if other != name => return Err(refuse(&format!("the new build is named {other}")).into()),
                _ => {}
            }
            let edit =
                matching::compare(last.image(), image.image()).map_err(load_error)?.map_err(|cause| refuse(&cause))?;
            let ((new, _pin), others) = add_edition(cx, image)?;
            // SAFETY: the lock keeps other edits out, and matching pairs only what has the same shape.
            unsafe { cx.thread.apply_edit(last, new, &edit.pairs, &others) };
            let methods = edit.changed.iter().filter_map(|&row| new.method_def(row).ok());
            let mut names: Vec<_> = methods.map(ilrun_debugger::names::method_name).collect();
            names.sort();
            names.dedup();
            Ok(names)
        })
    }

    /// Takes a [mod](Instance::load_mod) out of its instance, so that its name is free and its types are no longer found.
    /// Its memory comes back once no object, handle, running method or other mod uses it.
    pub fn unload(self) -> Result<()> {
        self.change(|cx| {
            cx.instance.host().scripts.loaded.lock().retain(|(other, _)| *other != self.inner);
            self.inner.lifetime.release();
            Ok(())
        })
    }

    fn change<T>(&self, action: impl FnOnce(Crossing) -> Attempt<T>) -> Result<T> {
        self.owner.with(|instance| {
            let (scripts, mut changes) = (&instance.host().scripts, instance.host().scripts.changing.lock());
            if !self.inner.is_editable() || scripts.loaded.lock().iter().all(|(other, _)| *other != self.inner) {
                let message = format!("{} was not loaded as a mod, or has been unloaded", self.name());
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
            *changes = (*changes + 1) % CHANGES_PER_COLLECTION;
            let is_due = *changes == 0;
            let outcome = instance.cross(action);
            // A collection may drop the host's values, which may use a mod.
            drop(changes);
            if is_due { instance.collect().and(outcome) } else { outcome }
        })
    }
}
