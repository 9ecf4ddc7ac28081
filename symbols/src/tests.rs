//! Real compilers make the binaries, and binutils strips them and gives the expected answers.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use tempfile::TempDir;
use tepui_schemas::{Frame, FrameKind, FrameParts};

use crate::{Binary, Detail, Fault, Site, SymbolTable, frames};

/// A folder in which `script` has run. `$SOURCE` is the test program, without its ending.
fn built(script: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    shell(&folder, script);
    folder
}

fn shell(folder: &TempDir, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder).env("DEBUGINFOD_URLS", "");
    let ran = shell.env("SOURCE", concat!(env!("CARGO_MANIFEST_DIR"), "/programs/shop")).output().unwrap();
    assert!(ran.status.success(), "{script}: {}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap()
}

fn open(folder: &TempDir, name: &str) -> Binary {
    Binary::open(&folder.path().join(name)).unwrap()
}

fn offsets(binary: &Binary) -> Vec<u64> {
    binary.code().0.iter().flat_map(|it| it.offset..it.offset + it.bytes).collect()
}

/// Each stack of inlined calls that ends in `leaf`, as `price:12;discount:6`.
fn paths_to(leaf: &str, table: &SymbolTable, binary: &Binary) -> BTreeSet<String> {
    let all = table.sites(offsets(binary)).unwrap();
    let ending = all.iter().filter(|sites| sites.last().is_some_and(|site| &*site.name == leaf));
    ending.map(|sites| Vec::from_iter(sites.iter().map(|it| format!("{}:{}", it.name, it.line))).join(";")).collect()
}

const SPLIT: &str = "objcopy --only-keep-debug shop shop.debug && strip -o stripped shop";

#[test]
fn a_table_agrees_with_addr2line_at_every_address() {
    let folder = built(r#"gcc -O2 -g -o shop "$SOURCE.c""#);
    let binary = open(&folder, "shop");
    let (table, mut compared) = (SymbolTable::of(&binary).unwrap(), 0);
    let addresses = offsets(&binary).into_iter().map(|it| format!("{:x} ", binary.address_of(it).unwrap()));
    let printed = shell(&folder, &format!("addr2line -afi -e shop {}", String::from_iter(addresses)));
    for (sites, expected) in table.sites(offsets(&binary)).unwrap().iter().zip(printed.split("0x0").skip(1)) {
        if sites.last().is_some_and(|site| site.line > 0) {
            let lines = expected.lines().skip(1).map(|line| line.split(" (discriminator").next().unwrap());
            let ours = sites.iter().rev().flat_map(|it| [it.name.to_string(), format!("{}:{}", it.file, it.line)]);
            assert_eq!(Vec::from_iter(ours), Vec::from_iter(lines));
            compared += 1;
        }
    }
    assert!(compared > 100, "{compared}");
    assert_eq!(paths_to("discount", &table, &binary), ["price:12;discount:6".to_owned()].into());
}

#[test]
fn a_debug_file_alone_names_the_stripped_binarys_offsets_whichever_linker_made_it() {
    let c = r#"gcc -O2 -g -Wl,--build-id -o shop "$SOURCE.c""#;
    for (build, leaf, path) in [
        (c.to_owned(), "discount", "price:12;discount:6"),
        (format!("{c} -no-pie -gz -gdwarf-4"), "discount", "price:12;discount:6"),
        (format!("{c} -shared -fPIC -Wl,-z,max-page-size=0x10000"), "discount", "price:12;discount:6"),
        (r#"rustc -O -g -o shop "$SOURCE.rs""#.into(), "shop::discount", "shop::price:12;shop::discount:5"),
    ] {
        let folder = built(&format!("{build} && {SPLIT}"));
        let (whole, stripped) = (open(&folder, "shop"), open(&folder, "stripped"));
        let table = SymbolTable::of(&open(&folder, "shop.debug")).unwrap();
        assert_eq!((table.build_id(), table.detail()), (stripped.build_id(), Detail::Lines));
        assert_eq!(paths_to(leaf, &table, &stripped), [path.to_owned()].into(), "{build}");
        let names = whole.names().unwrap();
        let in_functions = |sites: &(u64, Vec<Site>)| sites.1.first().is_some_and(|site| site.line > 0);
        let direct = offsets(&whole).into_iter().map(|it| (it, names.sites(it).unwrap())).filter(in_functions);
        let (offsets, expected): (Vec<_>, Vec<_>) = direct.unzip();
        let wrong = table.sites(offsets).unwrap().iter().zip(&expected).filter(|(found, want)| found != want).count();
        assert_eq!(wrong, 0, "of {} in {build}", expected.len());
    }
}

#[test]
fn a_stripped_go_program_says_what_its_dwarf_said() {
    for mode in ["exe", "pie"] {
        let folder = built(&format!(r#"go build -buildmode={mode} -o shop "$SOURCE.go" && {SPLIT}"#));
        let stripped = open(&folder, "stripped");
        let [own, dwarf] = ["stripped", "shop.debug"].map(|name| SymbolTable::of(&open(&folder, name)).unwrap());
        assert_eq!((own.build_id(), own.detail()), (dwarf.build_id(), Detail::Lines));
        for table in [&own, &dwarf] {
            assert_eq!(
                paths_to("main.discount", table, &stripped),
                ["main.price:14;main.discount:7".to_owned()].into()
            );
        }
        let all = own.sites(offsets(&stripped)).unwrap();
        let starts =
            all.iter().flatten().filter(|it| it.file.ends_with("shop.go")).map(|it| (&*it.name, it.start_line));
        assert_eq!(BTreeSet::from_iter(starts), [("main.discount", 6), ("main.main", 19), ("main.price", 11)].into());
    }
}

#[test]
fn what_stripping_leaves_names_only_the_functions_that_it_covers() {
    let build = r#"gcc -O2 -g -Wl,--build-id=none -o shop "$SOURCE.c" -Wl,--export-dynamic-symbol=price"#;
    let folder = built(&format!(r#"{build} && strip -g -o named shop && strip shop && gcc -s -o bare "$SOURCE.c""#));
    let names_in = |name| {
        let table = SymbolTable::of(&open(&folder, name)).unwrap();
        let all = table.sites(offsets(&open(&folder, name))).unwrap();
        (table.detail(), BTreeSet::from_iter(all.iter().flatten().map(|site| site.name.to_string())))
    };
    assert_eq!(names_in("shop"), (Detail::Exported, ["@plt", "price"].map(String::from).into()));
    let (detail, names) = names_in("named");
    assert!(detail == Detail::Names && names.contains("main") && !names.contains("discount"), "{names:?}");
    assert!(matches!(SymbolTable::of(&open(&folder, "bare")).unwrap_err().fault, Fault::NoSymbols));

    let length = format!("{:016x}", fs::metadata(folder.path().join("shop")).unwrap().len());
    fs::write(folder.path().join("length"), hex::decode(length).unwrap()).unwrap();
    let hash = shell(&folder, "(head -c 4096 shop; tail -c 4096 shop; cat length) | sha256sum");
    assert_eq!(open(&folder, "shop").build_id(), &hash[..32]);
}

#[test]
fn names_that_dwz_moved_to_a_shared_file_are_found_there() {
    let build = r#"gcc -O2 -g -Wl,--build-id -o shop "$SOURCE.c" && gcc -O1 -g -o other "$SOURCE.c""#;
    let folder = built(&format!("{build} && dwz -m common shop other"));
    let binary = open(&folder, "shop").with_local_supplement();
    let paths = paths_to("discount", &SymbolTable::of(&binary).unwrap(), &binary);
    assert_eq!(paths, ["price:12;discount:6".to_owned()].into());
}

#[test]
fn a_damaged_or_oversized_binary_is_an_error_that_names_it() {
    let folder = built(r#"gcc -O2 -g -o shop "$SOURCE.c" && objcopy --compress-debug-sections shop packed"#);
    let path = folder.path().join("damaged");
    let read = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        Binary::open(&path).and_then(|it| SymbolTable::of(&it)).map(drop).map_err(|error| error.to_string())
    };
    let (whole, mut packed) = ["shop", "packed"].map(|name| fs::read(folder.path().join(name)).unwrap()).into();
    assert!(read(&whole[..whole.len() / 2]).unwrap_err().contains("damaged: it is damaged or cut short"));
    assert!(read(b"#!/bin/sh\n").unwrap_err().contains("not an ELF"));

    // A compressed section's size is the last but one field of the header before it.
    let size_at = open(&folder, "packed").place_of(".debug_info").unwrap().offset as usize - 16;
    packed[size_at..size_at + 8].copy_from_slice(&(1_u64 << 40).to_le_bytes());
    assert!(read(&packed).unwrap_err().contains("over the limit of 4"));

    let (mut seed, mut refused) = (1_u64, 0);
    for _ in 0..1_500 {
        let mut bytes = whole.clone();
        for _ in 0..8 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            bytes[(seed >> 33) as usize % whole.len()] = (seed >> 24) as u8;
        }
        refused += usize::from(read(&bytes).is_err());
    }
    assert!((100..1_500).contains(&refused), "{refused}");
}

#[test]
fn a_table_with_any_byte_changed_is_refused() {
    let folder = built(r#"gcc -O2 -g -o shop "$SOURCE.c""#);
    let bytes = SymbolTable::of(&open(&folder, "shop")).unwrap().encode();
    SymbolTable::decode(bytes.clone()).unwrap().check().unwrap();
    for at in 0..bytes.len() {
        let mut changed = bytes.to_vec();
        changed[at] ^= 0x41;
        assert!(SymbolTable::decode(changed.into()).is_err() && SymbolTable::decode(bytes.slice(..at)).is_err());
    }
}

#[test]
fn a_frame_keeps_its_address_until_it_has_a_line_and_its_shared_object_always() {
    let site = |name: &str, file: &str, line| Site { name: name.into(), file: file.into(), line, start_line: 0 };
    let unnamed = Frame::from(FrameParts { name: "[libc.so.6]", build_id: "ab", address: 7, ..FrameParts::default() });
    let named = frames(&[site("malloc", "", 0)], &unnamed);
    assert_eq!(named[0].parts(), FrameParts { name: "malloc", file: "libc.so.6", ..unnamed.parts() });
    let with_lines =
        frames(&[site("malloc", "./malloc/malloc.c", 3), site("tcache_get", "./malloc/malloc.c", 9)], &named[0]);
    let file = "libc.so.6/malloc/malloc.c";
    assert_eq!(
        with_lines,
        [Frame::new("malloc", file, 3, FrameKind::Unmarked), Frame::new("tcache_get", file, 9, FrameKind::Inlined)]
    );
}
