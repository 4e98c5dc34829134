//! The places where the marker cannot tell what a program will need.
//!
//! Reflection that gets a type or a name from an unknown source can reach any method, and so can load any assembly.
//! One such place therefore voids the proof for the whole program.
//!
//! With [`Trust::Proof`] an author's word counts for nothing, since an `[UnconditionalSuppressMessage]` often only means
//! that the code degrades quietly. The exceptions are CoreLib, which implements reflection, and [`REVIEWED`].

use ilrun_metadata::flags::methods;

use super::{Edge, Item, Marker, Trust, Warning};
use crate::Result;
use crate::annotations::Place;
use crate::world::{AssemblyId, MethodId, TypeId, World};

const REQUIRES_UNREFERENCED_CODE: &str = "RequiresUnreferencedCodeAttribute";
/// With one of these, a method's author has answered for its reflection, or has passed the warning on to its callers.
const EXCUSES: [&str; 2] = [REQUIRES_UNREFERENCED_CODE, "UnconditionalSuppressMessageAttribute"];

/// Calls in the framework that run nothing unmarked: how the caller's name starts, and the method that it calls.
const REVIEWED: [(&str, &str); 3] = [
    // It instantiates methods that it has found by their names, none of which reflects on its arguments.
    ("System.Text.RegularExpressions.RegexCompiler.", "System.Reflection.MethodInfo.MakeGenericMethod"),
    // The framework's events carry only numbers and text this way.
    ("System.", "System.Diagnostics.Tracing.EventSource.WriteEventCore"),
    ("System.", "System.Diagnostics.Tracing.EventSource.WriteEventWithRelatedActivityIdCore"),
];

impl Marker<'_> {
    /// A place where the program may reach what is not marked, one of its own if there is any. With [`Trust::Proof`],
    /// `None` means that nothing unmarked can run.
    pub fn blind_spot(&self) -> Option<&Warning> {
        self.blind_spot.as_ref().map(|(warning, _)| warning)
    }

    /// Notes that what is being visited may need more than is marked.
    pub(super) fn cannot_follow(&mut self, message: impl FnOnce(&Self) -> String) {
        let (Some(ty), method) = self.context() else { return };
        if !self.is_watched(ty, method) {
            return;
        }
        let place = method.map_or_else(|| self.world.type_name(ty), |method| self.world.method_name(method));
        self.add_blind_spot(ty.assembly, Warning { place, message: message(self) });
    }

    /// Notes that `caller`, which is being visited, uses a method that reflects on who knows what.
    pub(super) fn cannot_follow_into(&mut self, caller: MethodId, callee: MethodId) {
        let [from, to] = [caller, callee].map(|method| self.world.method_name(method));
        let is_reviewed = REVIEWED.iter().any(|&(start, known)| from.starts_with(start) && to == known);
        if !is_reviewed || self.world.assembly(caller.assembly).is_own {
            self.cannot_follow(|_| format!("uses {to}, which finds members by reflection"));
        }
    }

    /// Whether reflection in a type, or in one method of it, has to be followed to its end.
    fn is_watched(&self, ty: TypeId, method: Option<MethodId>) -> bool {
        let Trust::Authors(_) = self.trust else { return ty.assembly != World::CORELIB };
        let is_excused = |owner| EXCUSES.iter().any(|excuse| self.has_attribute(ty.assembly, owner, excuse));
        let has_caller = |method: MethodId| self.world.entry_point(ty.assembly) != Some(method);
        self.world.assembly(ty.assembly).is_own
            && method
                .is_some_and(|method| !(has_caller(method) && (is_excused(method.token()) || is_excused(ty.token()))))
    }

    fn add_blind_spot(&mut self, assembly: AssemblyId, warning: Warning) {
        let is_own = self.world.assembly(assembly).is_own;
        if self.blind_spot.as_ref().is_none_or(|&(_, was_own)| is_own && !was_own) {
            self.blind_spot = Some((warning.clone(), is_own));
        }
        if is_own {
            self.warnings.insert(warning);
        }
    }

    /// Damage stops a program only once it runs into it. So where nothing must be trimmed, it is one more blind spot.
    pub(super) fn reading(&mut self, assembly: AssemblyId, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        match (self.blaming(assembly, work), &self.trust) {
            (Err(error), Trust::Proof) => {
                let place = self.world.assembly(assembly).name.to_owned();
                self.add_blind_spot(assembly, Warning { place, message: format!("cannot be followed: {error}") });
                Ok(())
            }
            (outcome, _) => outcome,
        }
    }

    /// Whether the method says that trimming can break it.
    pub(super) fn requires_unreferenced_code(&self, method: MethodId) -> bool {
        let needs_no_instance = self.world.method_flags(method) & (methods::STATIC | methods::RT_SPECIAL_NAME) != 0;
        let says_so = |owner| self.has_attribute(method.assembly, owner, REQUIRES_UNREFERENCED_CODE);
        says_so(method.token()) || needs_no_instance && says_so(self.world.owner_of(method).token())
    }

    /// Whether the method relies on its callers to keep what it reflects on.
    pub(super) fn relies_on_callers(&mut self, method: MethodId) -> Result<bool> {
        let hints = self.hints(method.assembly)?;
        let is_asking = hints.annotations.on(method.token()).any(|(place, _)| place.is_argument());
        Ok(is_asking || self.requires_unreferenced_code(method) || self.finds_by_name(method))
    }

    /// Callers see only the annotations of a slot, so an override must ask no more than those, and promise no less.
    pub(super) fn check_override(&mut self, slot: MethodId, body: MethodId) -> Result<()> {
        let (seen, real) = (self.hints(slot.assembly)?, self.hints(body.assembly)?);
        let (seen, real) = (|place| seen.annotations.at(slot.token(), place), &real.annotations);
        let asks_more =
            real.on(body.token()).any(|(place, kinds)| place != Place::RESULT && !seen(place).contains(kinds));
        let promises_less = !real.at(body.token(), Place::RESULT).contains(seen(Place::RESULT));
        if (asks_more || promises_less) && body.assembly != World::CORELIB {
            self.marks.mark_when(Item::Slot(slot), Item::Unchecked(body), Edge::DISPATCHES);
        }
        Ok(())
    }

    pub(super) fn visit_unchecked(&mut self, method: MethodId) {
        if let Trust::Proof = self.trust {
            let message = "takes part in reflection, and has callers that cannot be checked".to_owned();
            self.add_blind_spot(method.assembly, Warning { place: self.world.method_name(method), message });
        }
    }

    /// A `.resources` file names the class that reads it, and any but the usual one goes on to make objects by name.
    pub(super) fn check_resources(&mut self, assembly: AssemblyId) -> Result<()> {
        let has_other_reader = |bytes: &&[u8]| {
            // The name comes after a magic number, a version and the header's size.
            let length = bytes.get(12).map_or(0, |&first| 1 + usize::from(first >= 0x80));
            !bytes.get(12 + length..).unwrap_or_default().starts_with(b"System.Resources.ResourceReader")
        };
        if self.world.assembly(assembly).is_own
            && self.world.resources_named(assembly, |name| name.ends_with(".resources"))?.iter().any(has_other_reader)
        {
            let place = self.world.assembly(assembly).name.to_owned();
            self.add_blind_spot(assembly, Warning { place, message: "has resources that are objects".to_owned() });
        }
        Ok(())
    }
}
