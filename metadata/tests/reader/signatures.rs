//! Compressed integers, serialised strings and signatures.

use ilrun_metadata::{Blob, Element, MAX_SIGNATURE_DEPTH, MethodHeader, Modifier, Table, Token};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{cause, seeded};

#[test]
fn malformed_integers_are_refused() {
    for bytes in [&[][..], &[0x80], &[0xC0, 0, 0], &[0xE0, 0, 0, 0]] {
        assert!(Blob::new(bytes).compressed().is_err(), "{bytes:x?}");
    }
}

#[test]
fn serialised_strings_may_be_null_or_empty() {
    let mut blob = Blob::new(b"\xFF\0\x02hi\x01\xFF");
    assert_eq!([(); 3].map(|()| blob.ser_string().unwrap()), [None, Some(""), Some("hi")]);
    assert_eq!(cause(blob.ser_string()), "a string is not valid UTF-8");
}

#[test]
fn a_method_signature_reads_piece_by_piece() {
    // instance modreq(TypeRef 18) void M<T>(int32[0...,0...])
    let mut blob = Blob::new(&[0x30, 1, 1, 0x1F, 0x49, 0x01, 0x14, 0x08, 2, 0, 2, 0, 0]);
    let header = MethodHeader { convention: 0, has_this: true, explicit_this: false, generic_count: 1, param_count: 1 };
    assert_eq!(blob.method_header(), Ok(header));
    assert_eq!(blob.peek_element(), Ok(Element::Void));
    assert_eq!({ blob }.modifier(), Ok(Some(Modifier { required: true, class: Token::new(Table::TypeRef, 18) })));
    assert_eq!([(); 3].map(|()| blob.element().unwrap()), [Element::Void, Element::Array, Element::I4]);
    assert_eq!(blob.array_shape(), Ok(2));
    assert!(blob.is_empty());
}

#[test]
fn a_method_header_is_checked() {
    assert!(cause(Blob::new(&[0x00, 2, 0x01, 0x08]).method_header()).starts_with("truncated: "));
    assert_eq!(cause(Blob::new(&[0x06, 0x08]).method_header()), "a signature of kind 0x6 is not a method's");
}

#[test]
fn skipping_consumes_exactly_one_type() {
    let types: [&[u8]; 5] = [
        &[0x45, 0x10, 0x1E, 0x80, 0x80],                // pinned !!128&
        &[0x15, 0x12, 0x49, 2, 0x1D, 0x0E, 0x13, 0],    // C<string[], !0>
        &[0x1B, 0x05, 2, 0x01, 0x08, 0x41, 0x0F, 0x01], // vararg void *(int32, ..., void*)
        &[0x14, 0x11, 0x08, 1, 1, 5, 1, 0x7B],          // S[-3...1]
        &[0x20, 0x49, 0x1F, 0x49, 0x16],                // modopt modreq typedref
    ];
    for bytes in types {
        let followed = [bytes, &[0x08]].concat();
        let mut blob = Blob::new(&followed);
        assert_eq!((blob.skip_type(), blob.rest()), (Ok(()), &[0x08][..]), "{bytes:x?}");
        assert!(Blob::new(&bytes[..bytes.len() - 1]).skip_type().is_err(), "{bytes:x?}");
    }
}

#[test]
fn nesting_is_limited() {
    let skip = |depth: u32| Blob::new(&[vec![0x1D; depth as usize - 1], vec![0x08]].concat()).skip_type();
    assert_eq!(skip(MAX_SIGNATURE_DEPTH), Ok(()));
    assert_eq!(cause(skip(MAX_SIGNATURE_DEPTH + 1)), "a signature nests types more than 256 deep");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn compressed_integers_round_trip(random: i32, form in 0..3usize) {
        let (width, bits, marker) = [(1, 7, 0), (2, 14, 0x8000), (4, 29, 0xC000_0000)][form];
        let signed = random >> (32 - bits);
        let rotated = (signed << 1 | i32::from(signed < 0)) as u32 & ((1 << bits) - 1);
        let bytes = (marker | rotated).to_be_bytes();
        let mut blob = Blob::new(&bytes[4 - width..]);
        prop_assert_eq!({ blob }.compressed(), Ok(rotated));
        prop_assert_eq!(blob.compressed_signed(), Ok(signed));
        prop_assert!(blob.is_empty());
    }

    #[test]
    fn noise_is_skipped_or_refused(bytes in vec(prop_oneof![4 => 0..0x22u8, 1 => any::<u8>()], 0..40)) {
        let mut blob = Blob::new(&bytes);
        prop_assert!(blob.skip_type().is_err() || blob.rest().len() < bytes.len());
    }
}
