//! Why something that is stored cannot be used, for now or for the whole run.

use ilrun_vm::Unmet;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Obstacle {
    /// The assembly of this record has not been loaded.
    Assembly(u32),
    /// It has changed, or one that it refers to has.
    Changed(u32),
    /// The program's resolvers have not given the answers in this list.
    Bindings(u32),
    /// A type could not be loaded. As a rule it needs an assembly that the program has yet to load.
    Unloadable,
    Assumption(Unmet),
    /// The method has other IR than the code was made from.
    OtherIr,
    Damaged,
}

impl Obstacle {
    /// Whether it lasts for the rest of the run.
    pub fn is_final(self) -> bool {
        use Obstacle::*;
        matches!(self, Changed(_) | Assumption(Unmet::Broken(_)) | OtherIr | Damaged)
    }
}

impl From<ilrun_vm::Error> for Obstacle {
    fn from(_: ilrun_vm::Error) -> Obstacle {
        Obstacle::Unloadable
    }
}
