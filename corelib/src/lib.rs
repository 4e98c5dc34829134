//! The native half of System.Private.CoreLib.
