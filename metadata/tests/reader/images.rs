//! Headers, rows and relations, on the sample assembly and on damaged copies of it.

use ilrun_metadata::{Image, Table, Token};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::sample::{BODY_RVA, Sample};
use crate::{cause, seeded};

#[test]
fn headers_and_rows_read_in_every_format() {
    for (wide_heaps, is_pe32_plus) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut sample = Sample::new(wide_heaps);
        sample.is_pe32_plus = is_pe32_plus;
        let bytes = sample.build();
        let image = Image::parse(&bytes).unwrap();
        assert_eq!((image.machine(), image.is_pe32_plus(), image.cli_flags()), (0xFD1D, is_pe32_plus, 1));
        assert_eq!(image.runtime_version(), "v4.0.30319");
        assert_eq!(image.entry_point(), Some(Token::new(Table::MethodDef, 2)));
        assert_eq!(image.resource(0).unwrap(), b"data");
        assert_eq!(image.user_string(1).unwrap(), b"h\0i\0");
        assert_eq!(image.module(1).map(|module| (module.name, module.mvid)), Ok(("tiny.dll", [7; 16])));

        let outer = image.type_def(2).unwrap();
        assert_eq!((outer.namespace, outer.name, outer.extends), ("Demo", "Outer", Token::new(Table::TypeRef, 1)));
        assert!(image.type_def(1).unwrap().extends.is_nil());
        let main = image.method_def(2).unwrap();
        assert_eq!((main.name, main.flags, main.signature), ("Main", 0x16, &[0x20, 0, 1][..]));
        assert_eq!(image.method_body(main.rva).unwrap().code, [0x1D, 0x2A]);
        assert_eq!(image.generic_param(1).unwrap().name, "T");
    }
}

#[test]
fn relations_find_their_rows() {
    let bytes = Sample::new(false).build();
    let image = Image::parse(&bytes).unwrap();
    let types = [1, 2, 3];
    assert_eq!(types.map(|row| image.methods_of(row)), [1..1, 1..3, 3..4]);
    assert_eq!(types.map(|row| image.fields_of(row)), [1..1, 1..2, 2..2]);
    assert_eq!(types.map(|row| image.properties_of(row)), [1..1, 2..3, 1..2], "the map is unsorted");
    assert_eq!(types.map(|row| image.enclosing_type(row)), [None, None, Some(2)]);
    assert_eq!(types.map(|row| image.class_layout_of(row).map(|layout| layout.size)), [None, Some(16), None]);
    assert_eq!(types.map(|row| image.generic_params_of(Token::new(Table::TypeDef, row)).len()), [0, 1, 0]);
    assert_eq!([0, 1, 2, 3, 4].map(|row| image.method_owner(row)), [None, Some(2), Some(2), Some(3), None]);
    assert_eq!((image.field_owner(1), image.param_owner(1), image.property_owner(1)), (Some(2), Some(2), Some(3)));
    assert_eq!(image.nested_types_of(2).collect::<Vec<_>>(), [3]);
    assert_eq!((image.field_offset_of(1), image.field_rva_of(1)), (Some(12), None));
    assert_eq!(image.constant_of(Token::new(Table::Field, 1)).unwrap().element, 0x08);
    assert_eq!(image.constant_of(Token::new(Table::Param, 1)), None);

    let main = Token::new(Table::MethodDef, 2);
    assert_eq!(image.attributes_of(main), 1..3);
    assert_eq!(image.find_attribute(main, "Demo", "Outer"), Some(&[1, 0, 0, 0][..]), "through a MethodDef");
    assert_eq!(image.find_attribute(main, "System", "Object"), Some(&[][..]), "through a MemberRef");
    assert_eq!(image.find_attribute(main, "System", "Outer"), None);
}

#[test]
fn quick_reads_match_whole_names_and_tolerate_missing_rows() {
    let bytes = Sample::new(false).build();
    let image = Image::parse(&bytes).unwrap();
    let names = ["Main", "Mai", "Mains", "", "Main\0args"];
    assert_eq!(names.map(|name| image.method_name_is(2, name)), [true, false, false, false, false]);
    assert!(image.field_name_is(1, "count"));
    assert_eq!(image.type_def_name(2), (&b"Demo"[..], &b"Outer"[..]));
    for row in [0, 4, Token::MAX_ROW + 2, u32::MAX] {
        assert_eq!((image.method_flags(row), image.method_name_is(row, "")), (0, false));
        assert_eq!(image.type_def_name(row), (&[][..], &[][..]));
        assert!(image.methods_of(row).is_empty() && !image.contains(Token::new(Table::TypeDef, row)));
        assert_eq!(cause(image.type_def(row)), format!("the TypeDef table has no row {row}"));
    }
}

#[test]
fn a_coded_index_widens_when_a_table_outgrows_it() {
    // HasCustomAttribute has five tag bits, which leave room for 2,047 rows.
    for (rows, width) in [(2047, 2), (2048, 4)] {
        let mut sample = Sample::new(false);
        (0..rows).for_each(|_| sample.add(Table::StandAloneSig, [(2, 0)]));
        sample.set(Table::CustomAttribute, 1, 0, (width, 2 << 5));
        sample.set(Table::CustomAttribute, 2, 0, (width, rows << 5 | 11));
        let bytes = sample.build();
        assert_eq!(Image::parse(&bytes).unwrap().attributes_of(Token::new(Table::StandAloneSig, rows)), 2..3);
    }
}

#[test]
fn an_index_widens_when_its_table_has_more_rows_than_two_bytes_can_number() {
    for (rows, width) in [(0xFFFF, 2), (0x1_0000, 4)] {
        let mut sample = Sample::new(false);
        (0..rows).for_each(|_| sample.add(Table::Event, [(2, 0); 3]));
        sample.add(Table::EventMap, [(2, 2), (width, 1)]);
        // An event may have attributes, so their parents have widened long since.
        (1..=2).for_each(|row| sample.set(Table::CustomAttribute, row, 0, (4, 2 << 5)));
        let bytes = sample.build();
        let image = Image::parse(&bytes).unwrap();
        assert_eq!((image.events_of(2), image.generic_param(1).unwrap().name), (1..rows + 1, "T"));
    }
}

#[test]
fn a_section_ends_before_the_padding_in_the_file() {
    const FILE_SIZE: usize = 0x58 + 96 + 16 * 8 + 16;
    let exact = Sample::new(false).build();
    let mut padded = [&exact[..], &[0; 0x100]].concat();
    padded[FILE_SIZE + 1] += 1;
    let [exact, padded] = [&exact, &padded].map(|bytes| Image::parse(bytes).unwrap().data_at(BODY_RVA).unwrap());
    assert_eq!(padded, exact);
}

#[test]
fn a_blob_may_not_run_past_its_heap() {
    let mut sample = Sample::new(false);
    // Read as a length, the byte there is 32.
    sample.set(Table::Field, 1, 2, (2, 5));
    assert_eq!(cause(Image::parse(&sample.build()).unwrap().field(1)), "offset 0x5 is no entry of the #Blob heap");
}

#[test]
fn refusals_name_their_cause() {
    assert_eq!(cause(Image::parse(b"\x7FELF")), "not a PE file");
    let mut native = Sample::new(false).build();
    native[0x58 + 96 + 14 * 8..][..8].fill(0);
    assert_eq!(cause(Image::parse(&native)), "a native executable with no .NET metadata");

    let with_row = |table, width| {
        let mut sample = Sample::new(false);
        sample.add(table, [(width, 1)]);
        cause(Image::parse(&sample.build()))
    };
    assert_eq!(with_row(Table::NestedClass, 4), "the NestedClass table is not sorted");
    assert_eq!(with_row(Table::MethodSpec, 1), "truncated: the MethodSpec table is cut short");
    assert_eq!(with_row(Table::FieldPtr, 2), "edit-and-continue metadata (a FieldPtr table) is not supported");
}

#[test]
fn damage_in_a_row_is_reported_when_the_row_is_read() {
    let mut sample = Sample::new(false);
    sample.set(Table::TypeDef, 2, 1, (2, 0x7000));
    sample.set(Table::TypeDef, 3, 3, (2, 7));
    sample.set(Table::Field, 1, 2, (2, 0x7000));
    let bytes = sample.build();
    let image = Image::parse(&bytes).unwrap();
    assert_eq!(cause(image.type_def(2)), "offset 0x7000 is no entry of the #Strings heap");
    assert_eq!(cause(image.type_def(3)), "0x7 is not a valid TypeDefOrRef index");
    assert_eq!(cause(image.field(1)), "offset 0x7000 is no entry of the #Blob heap");
    assert_eq!(cause(image.method_body(1)), "address 0x1 is in no section");
}

#[test]
fn every_truncation_is_refused() {
    let bytes = Sample::new(false).build();
    for length in 2..bytes.len() {
        assert!(cause(Image::parse(&bytes[..length])).starts_with("truncated: "), "at length {length}");
    }
}

#[test]
fn no_single_damaged_byte_causes_a_panic() {
    let intact = Sample::new(false).build();
    for position in 0..intact.len() {
        for value in [0, 1, 0x7F, 0xFF] {
            let mut bytes = intact.clone();
            bytes[position] = value;
            explore(&bytes);
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn scattered_damage_causes_no_panic(wide_heaps: bool, damage in vec(any::<(Index, u8)>(), 1..12)) {
        let mut sample = Sample::new(wide_heaps);
        sample.sorted = u64::MAX;
        let mut bytes = sample.build();
        for (position, value) in damage {
            *position.get_mut(&mut bytes) = value;
        }
        explore(&bytes);
    }
}

/// Asks everything of an image that may be damaged, and checks that relations give only rows that exist.
fn explore(bytes: &[u8]) {
    let Ok(image) = Image::parse(bytes) else { return };
    for row in (0..5).chain([BODY_RVA, u32::MAX]) {
        let _ = (image.resource(row), image.user_string(row), image.method_body(row));
        let _ = (image.type_def_name(row), image.exported_type_name(row), image.method_name_is(row, "Main"));
        let _ = (image.enclosing_type(row), image.nested_types_of(row).count(), image.class_layout_of(row));
        let _ = (image.field_offset_of(row), image.field_rva_of(row), image.impl_map_of(row));
        let _ = (image.field_owner(row), image.param_owner(row), image.property_owner(row), image.event_owner(row));
        assert!(image.method_owner(row).is_none_or(|owner| image.methods_of(owner).contains(&row)));
        let mut ranges = vec![
            (Table::Field, image.fields_of(row)),
            (Table::MethodDef, image.methods_of(row)),
            (Table::Param, image.params_of(row)),
            (Table::Property, image.properties_of(row)),
            (Table::Event, image.events_of(row)),
            (Table::InterfaceImpl, image.interface_impls_of(row)),
            (Table::MethodImpl, image.method_impls_of(row)),
            (Table::GenericParamConstraint, image.constraints_of(row)),
        ];
        for token in Table::ALL.map(|table| Token::new(table, row)) {
            assert!(image.contains(token) || image.check_row(token).is_err());
            let _ = (image.constant_of(token), image.marshal_of(token), image.find_attribute(token, "Demo", "Outer"));
            ranges.push((Table::CustomAttribute, image.attributes_of(token)));
            ranges.push((Table::GenericParam, image.generic_params_of(token)));
            ranges.push((Table::MethodSemantics, image.semantics_of(token)));
        }
        for (table, rows) in ranges {
            assert!([1, rows.start, rows.end, image.row_count(table) + 1].is_sorted(), "{table:?} {rows:?}");
        }
    }
}
