//! Reads .NET assemblies (ECMA-335) lazily and in place, and [writes](mod@write) them.
//!
//! Start with [`Image::parse`], which looks only at headers. Rows, signatures and method bodies are decoded when they
//! are asked for, and borrow their names and bytes from the image. Rows are numbered from 1, as in a [`Token`].
//!
//! No input causes a panic: damage comes back as a [`BadImage`], from the call that meets it. What the metadata
//! *means*, including whether a token in a row names a row that exists, is left to the caller.
#![forbid(unsafe_code)]

mod blob;
mod body;
mod draft;
mod error;
pub mod flags;
mod image;
mod instruction;
mod layout;
mod opcode;
mod pe;
mod relations;
mod signature;
mod stack;
mod symbols;
mod tables;
mod token;
pub mod write;

pub use blob::Blob;
pub use body::{Clause, ClauseKind, MethodBody};
pub use draft::{Draft, Value, translate_signature};
pub use error::{BadImage, Result};
pub use image::Image;
pub use instruction::{Instruction, decode, encode, encode_switch};
#[cfg(debug_assertions)]
pub use layout::cells_read;
pub use opcode::{Opcode, Operand};
pub use signature::{Element, MAX_SIGNATURE_DEPTH, MethodHeader, Modifier};
pub use stack::StackEffect;
pub use symbols::{LocalScope, SequencePoint, Symbols};
pub use tables::*;
pub use token::Token;
