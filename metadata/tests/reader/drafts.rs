//! Metadata that is written in any order, and read meanwhile.

use ilrun_metadata::Value::{Bytes, Number, Text, Token as Row};
use ilrun_metadata::{BadImage, Clause, ClauseKind, Draft, Image, MethodBody, Table, Token, translate_signature};

#[test]
fn members_added_in_turns_are_read_as_runs() {
    let draft = Draft::default();
    let image = Image::of_draft(&draft);
    let types = ["A", "B"].map(|name| draft.add(Table::TypeDef, Token::NIL, &[Number(0), Text(name)]));
    let add = |owner, name| draft.add(Table::Field, owner, &[Number(0), Text(name), Bytes(&[6, 8])]);
    let names = |ty: Token| image.fields_of(ty.row()).map(|row| image.field(row).unwrap().name).collect::<Vec<_>>();

    let first = add(types[0], "a1");
    draft.add(Table::Constant, first, &[Number(8), Row(first), Bytes(&[7, 0, 0, 0])]);
    add(types[1], "b1");
    add(types[0], "a2");
    assert_eq!([names(types[0]), names(types[1])], [vec!["a1", "a2"], vec!["b1"]]);
    add(types[1], "b2");
    add(types[0], "a3");
    assert_eq!([names(types[0]), names(types[1])], [vec!["a1", "a2", "a3"], vec!["b1", "b2"]]);

    let moved = draft.latest(first);
    assert_eq!(moved.row(), image.fields_of(1).start);
    draft.update(moved, "flags", |_| 0x40).unwrap();
    for token in [first, moved] {
        assert_eq!((image.field_owner(token.row()), image.field_flags(token.row())), (Some(1), 0x40));
        assert_eq!(image.constant_of(token).map(|row| (row.parent, row.value[0])), Some((moved, 7)));
    }
    assert!(draft.update(Token::new(Table::Field, 99), "flags", |flags| flags).is_err());
}

#[test]
fn a_stored_body_reads_back() {
    let draft = Draft::default();
    let clause = Clause { kind: ClauseKind::Filter(2), try_range: 0..2, handler_range: 3..5 };
    for clauses in [vec![], vec![clause]] {
        let body = MethodBody { code: &[0; 5], max_stack: 3, init_locals: true, locals: Token(0x1100_0002), clauses };
        assert_eq!(Image::of_draft(&draft).method_body(draft.store_body(&body)).unwrap(), body);
    }
}

#[test]
fn only_the_tokens_of_a_signature_are_translated() {
    // `modreq(Def 1) void (Ref 2<int32>[,])`, whose shape has numbers that look like elements.
    let signature = |modifier: &[u8], class: &[u8]| {
        [&[0, 1, 0x1F], modifier, &[1, 0x14, 0x15, 0x12], class, &[1, 8, 2, 1, 0x12, 0]].concat()
    };
    let mut translate = |token: Token| Ok::<_, BadImage>(Token::new(Table::TypeRef, token.row() + 8));
    let original = signature(&[4], &[9]);
    let expected = signature(&[0xC0, 0, 0, 9 << 2 | 1], &[0xC0, 0, 0, 10 << 2 | 1]);
    assert_eq!(translate_signature(&original, &mut translate).unwrap(), expected);
    assert!(translate_signature(&original[..9], &mut translate).is_err());
}
