//! The interpreter of ilrun.
