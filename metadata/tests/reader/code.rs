//! Instructions and method bodies.

use ilrun_metadata::{Clause, ClauseKind, Instruction, MethodBody, Opcode, Operand, Token};
use ilrun_metadata::{decode, encode, encode_switch};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::sample::words;
use crate::{cause, seeded};

#[test]
fn short_forms_decode_as_long_ones() {
    let cases: [(&[u8], _, _); 10] = [
        (&[0x05], Opcode::Ldarg, 3),
        (&[0x06], Opcode::Ldloc, 0),
        (&[0x0C], Opcode::Stloc, 2),
        (&[0x12, 200], Opcode::Ldloca, 200),
        (&[0x15], Opcode::LdcI4, -1),
        (&[0x1E], Opcode::LdcI4, 8),
        (&[0x1F, 0x80], Opcode::LdcI4, -128),
        (&[0x22, 0, 0, 0x80, 0xBF], Opcode::LdcR4, (-1f32).to_bits().into()),
        (&[0x33, 0xFE], Opcode::BneUn, 0),
        (&[0xDE, 0xFF], Opcode::Leave, 1),
    ];
    for (code, opcode, operand) in cases {
        assert_eq!(decode(code, 0), Ok(Instruction { opcode, operand, next: code.len() as u32 }));
    }
}

#[test]
fn switch_targets_are_absolute() {
    let mut code = vec![0x00];
    encode_switch(&mut code, &[0, 14]);
    code.push(0x2A);
    assert_eq!(code[1..14], [&[0x45][..], &words(&[2, -14i32 as u32, 0])].concat());
    let switch = decode(&code, 1).unwrap();
    assert_eq!((switch.operand, switch.next), (2, 14));
    assert_eq!(switch.switch_targets(&code).collect::<Vec<_>>(), [0, 14]);
    assert_eq!(cause(decode(&code[..14], 1)), "a branch leaves the code at IL_0001");
}

#[test]
fn bad_instructions_name_their_offset() {
    assert_eq!(cause(decode(&[0x00, 0x24], 1)), "unknown opcode at IL_0001");
    assert_eq!(cause(decode(&[0xFE], 0)), "truncated: the code ends at IL_0000");
    assert_eq!(cause(decode(&[0x45, 0xFF, 0xFF, 0xFF, 0xFF], 0)), "truncated: the code ends in the operand at IL_0000");
    assert_eq!(cause(decode(&[0x2B, 0], 0)), "a branch leaves the code at IL_0000");
    assert_eq!(cause(decode(&[0x2B, 0xFD], 0)), "a branch leaves the code at IL_0000");
}

/// Six bytes of code, a small section with a catch, and a fat one with a filter and a finally.
fn fat_body() -> Vec<u8> {
    let header = words(&[5 << 16 | 0x301B, 6, 0x1100_0001]);
    let small = [0x81, 16, 0, 0, 0, 0, 0, 0, 1, 1, 0, 2, 9, 0, 0, 1];
    let fat = words(&[52 << 8 | 0x41, 1, 0, 3, 4, 1, 3, 2, 0, 5, 5, 1, 0]);
    [&header, &[0; 8][..], &small, &fat].concat()
}

#[test]
fn a_fat_body_gathers_the_clauses_of_all_its_sections() {
    let bytes = fat_body();
    let clauses = vec![
        Clause { kind: ClauseKind::Catch(Token(0x0100_0009)), try_range: 0..1, handler_range: 1..3 },
        Clause { kind: ClauseKind::Filter(3), try_range: 0..3, handler_range: 4..5 },
        Clause { kind: ClauseKind::Finally, try_range: 0..5, handler_range: 5..6 },
    ];
    let body = MethodBody { code: &[0; 6], max_stack: 5, init_locals: true, locals: Token(0x1100_0001), clauses };
    assert_eq!(MethodBody::parse(&bytes, 0x2000), Ok(body));
    for length in 0..bytes.len() {
        assert!(cause(MethodBody::parse(&bytes[..length], 0x2000)).starts_with("truncated: "), "at length {length}");
    }
}

#[test]
fn clauses_stay_inside_the_code_whatever_byte_is_damaged() {
    for position in 0..fat_body().len() {
        for value in 0..=u8::MAX {
            let mut bytes = fat_body();
            bytes[position] = value;
            let Ok(body) = MethodBody::parse(&bytes, 0x2000) else { continue };
            for range in body.clauses.iter().flat_map(|clause| [&clause.try_range, &clause.handler_range]) {
                assert!([range.start, range.end, body.code.len() as u32].is_sorted());
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_opcode_round_trips(random: i64, offset in 0..300u32) {
        for opcode in Opcode::ALL {
            let operand = match opcode.operand() {
                Operand::None | Operand::Switch => 0,
                Operand::U8 => (random as u8).into(),
                Operand::U16 => (random as u16).into(),
                Operand::I32 => (random as i32).into(),
                Operand::F32 | Operand::Token => (random as u32).into(),
                Operand::I64 | Operand::F64 => random,
                Operand::Branch => random.rem_euclid(400),
                Operand::I8 | Operand::ShortBranch => panic!("{opcode:?} has no long form"),
            };
            let mut code = vec![0; offset as usize];
            encode(&mut code, opcode, operand);
            let next = code.len() as u32;
            code.resize(400, 0);
            prop_assert_eq!(decode(&code, offset), Ok(Instruction { opcode, operand, next }));
        }
    }

    #[test]
    fn instructions_in_noise_stay_inside_it(code in vec(any::<u8>(), 0..64)) {
        let end = code.len() as u32;
        for offset in 0..end + 2 {
            let Ok(instruction) = decode(&code, offset) else { continue };
            prop_assert!((offset + 1..=end).contains(&instruction.next));
            prop_assert!(!instruction.opcode.is_branch() || (0..end.into()).contains(&instruction.operand));
            prop_assert!(instruction.switch_targets(&code).all(|target| target < end));
        }
    }
}
