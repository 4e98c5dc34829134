//! Finds the best archive for a runtime, and keeps the one that it makes.
//!
//! The best is that of the engine's latest runtime, then the program's own on disk, then one that came with the program. A
//! program that has none starts from the *library* archive. That is just the one, of any program, which has most of the class
//! library's methods.

use crate::archive::{Archive, Bytes, Head};
use crate::folder::{self, Folder};
use crate::{Key, Memory};
use ilrun_vm::Runtime;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use xxhash_rust::xxh3::Xxh3Default;

/// What the runtimes of one engine share.
#[derive(Default)]
pub struct Store(Mutex<FxHashMap<Key, Latest>>);

#[derive(Default)]
struct Latest {
    archive: Option<Arc<Archive>>,
    /// The runtime that was made last, which may have more to add.
    runtime: Option<(Weak<Runtime>, Weak<Memory>)>,
}

/// Which archive a runtime uses.
#[derive(Clone, Debug)]
pub struct Place {
    pub key: Key,
    pub framework: PathBuf,
    pub program: PathBuf,
    /// Without one, nothing is read from disk or written there.
    pub folder: Option<Folder>,
    /// An archive that came with the program.
    pub bundled: Option<PathBuf>,
    /// Whether later runtimes of this process may want what is stored.
    pub has_successors: bool,
    /// Whether the run is made for the sake of its archive.
    pub is_training: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Own,
    Library,
}

impl Place {
    /// Whether some later run is likely to use the archive.
    pub(crate) fn is_awaited(&self) -> bool {
        self.has_successors || self.is_training
    }

    /// What the program's own archive says of [that](Memory::note_idle_library). It can be asked before there is a runtime.
    pub fn idle_library(&self) -> Option<PathBuf> {
        let map = folder::map_private(&self.folder.as_ref()?.path_of(&self.name(Source::Own))).ok()??;
        Head::read(&map).filter(|(head, _)| head.key == self.key.0)?.0.idle_library
    }

    fn name(&self, source: Source) -> String {
        let mut hasher = Xxh3Default::new();
        (self.key, &self.framework, (source == Source::Own).then_some(&self.program)).hash(&mut hasher);
        let suffix = if source == Source::Own { folder::PROGRAM } else { folder::LIBRARY };
        format!("{:016x}{suffix}", hasher.digest())
    }
}

impl Store {
    /// Offers `accept` the archives that there are, the best first, and notes why any was passed over.
    pub(crate) fn open<T>(
        &self,
        place: &Place,
        accept: impl Fn(Arc<Archive>, Source) -> Result<T, &'static str>,
        refusals: &mut Vec<String>,
    ) -> Option<T> {
        let latest = self.0.lock().get(&place.key).and_then(|latest| latest.runtime.clone());
        if let Some((_alive, memory)) = latest.and_then(|(runtime, memory)| runtime.upgrade().zip(memory.upgrade())) {
            memory.save();
        }
        let shared = self.0.lock().get(&place.key).and_then(|latest| latest.archive.clone());
        if let Some(found) = shared.and_then(|archive| accept(archive, Source::Own).ok()) {
            return Some(found);
        }
        let in_folder =
            |source| place.folder.as_ref().map(|folder| (folder.path_of(&place.name(source)), source, false));
        let bundled = place.bundled.clone().map(|path| (path, Source::Own, true));
        [in_folder(Source::Own), bundled, in_folder(Source::Library)].into_iter().flatten().find_map(
            |(path, source, is_bundled)| {
                let map =
                    if is_bundled { folder::map_bundled(&path) } else { folder::map_private(&path) }.transpose()?;
                let opened =
                    map.and_then(|map| Ok(accept(Arc::new(Archive::open(Bytes::Mapped(map), place.key)?), source)?));
                if let Err(reason) = &opened {
                    refusals.push(format!("{} is not used, since {reason}", path.display()));
                    // A program's own is soon replaced, but this one only by a larger.
                    _ = (source == Source::Library).then(|| std::fs::remove_file(&path));
                }
                opened.ok()
            },
        )
    }

    pub(crate) fn follow(&self, memory: &Arc<Memory>) {
        if memory.place.has_successors {
            let runtime = Some((memory.runtime.weak(), Arc::downgrade(memory)));
            self.0.lock().entry(memory.place.key).or_default().runtime = runtime;
        }
    }

    /// Gives the size of the archive, if it is now kept anywhere.
    pub(crate) fn save(&self, place: &Place, fill: folder::Fill) -> Option<usize> {
        let write = |fill: folder::Fill| {
            place.folder.as_ref()?.write(&place.name(Source::Own), &place.name(Source::Library), fill).ok()
        };
        if !place.has_successors {
            return write(fill);
        }
        let mut bytes = Vec::new();
        let head = fill(&mut bytes).ok()?;
        write(&|out| out.write_all(&bytes).map(|()| head.clone()));
        let size = bytes.len();
        bytes.shrink_to_fit();
        self.0.lock().entry(place.key).or_default().archive =
            Archive::open(Bytes::Own(bytes), place.key).ok().map(Arc::new);
        Some(size)
    }
}
