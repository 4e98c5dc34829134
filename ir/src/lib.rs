//! The front end of ilrun: from IL to a typed register IR.
