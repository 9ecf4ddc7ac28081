use std::io::{self, Read, Write};
use std::ops::ControlFlow;

use crate::testing::{error, folded, read, read_with};
use crate::{Fault, Limits, Options, Reader, discover};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Every weight is 1000, so a line that is cut in its number would show.
fn many_stacks(count: u32) -> Vec<u8> {
    (0..count).flat_map(|number| format!("main;{};f{} 1000\n", "x".repeat(200), number % 97).into_bytes()).collect()
}

fn limited(limits: Limits) -> Options {
    Options { limits, ..Options::default() }
}

#[test]
fn a_bundle_gives_its_members_with_their_labels_and_lists_the_rest() {
    let inner = gzip(b"a;b 2\n");
    let members: [(&str, &[u8]); 4] =
        [("host=a/cpu", b"a;b 1\n"), ("host=b/cpu.txt", &inner), ("notes", b"Dear support,\n"), ("trace", b"Nettrace")];
    for bundle in [zip(&members), tar(&members), gzip(&tar(&members)), zstd(&tar(&members))] {
        let (profiles, outcome) = read(bundle);
        let found: Vec<_> =
            profiles.iter().map(|profile| (profile.labels.get("host"), folded(profile).concat())).collect();
        assert_eq!(found, [("a", "a;b 1".into()), ("b", "a;b 2".into())]);
        assert_eq!(outcome.unknown, ["input/notes", "input/trace"]);
        assert!(outcome.warnings[0].contains("dotnet-trace convert"));
        assert_eq!(outcome.skipped_lines, 0);
    }
}

#[test]
fn a_broken_member_fails_the_bundle_after_the_others_are_read() {
    let mut broken = gzip(b"a;b 2\n");
    let checksum = broken.len() - 8;
    broken[checksum] ^= 1;
    let (profiles, outcome) = read_with(tar(&[("broken", &broken), ("good", b"a;b 1\n")]), &Options::default());
    let error = outcome.unwrap_err();
    assert_eq!((error.file.as_str(), error.outcome.profiles, profiles.len()), ("input/broken", 1, 1));
}

#[test]
fn a_cut_file_gives_its_whole_lines_and_a_warning() {
    let text = many_stacks(5_000);
    for packed in [gzip(&text), zstd(&text), tar(&[("a", &text)]), zip(&[("a", &text)])] {
        let (profiles, outcome) = read(&packed[..packed.len() * 3 / 4]);
        let total: f64 = profiles[0].series[0].samples.iter().map(|sample| sample.value).sum();
        assert!(total > 0.0 && total < 5e6 && total % 1000.0 == 0.0, "{total}");
        assert_eq!(outcome.warnings, ["input: the file is cut short; read what came before the cut"]);
        assert_eq!(outcome.skipped_lines, 0);
    }
}

#[test]
fn a_broken_upload_is_not_a_cut_file() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }
    let packed = gzip(&many_stacks(5_000));
    let upload = packed[..packed.len() / 2].chain(Broken);
    let error = Reader::new().read_stream("upload", upload, &Options::default(), &mut |_| panic!()).unwrap_err();
    assert!(matches!(error.fault, Fault::Io(_)));
}

#[test]
fn limits_are_named() {
    let options = limited(Limits { expanded_bytes: 100_000, ..Limits::default() });
    let error = read_with(gzip(&many_stacks(5_000)), &options).1.unwrap_err();
    assert_eq!(error.to_string(), "input: the expanded size is over the limit of 97.7 KiB");
    assert!(error.is_limit());

    let long_name = "n".repeat(2 << 20);
    assert!(read_with(tar(&[(&long_name, b"a;b 1\n")]), &Options::default()).1.unwrap_err().is_limit());
    assert_eq!(read(tar(&[("binary", &[1; 2 << 20]), ("cpu", b"a;b 1\n")])).0.len(), 1);

    let nested = (0..10).fold(b"a;b 1\n".to_vec(), |bytes, _| gzip(&bytes));
    assert!(read_with(nested, &Options::default()).1.unwrap_err().is_limit());
}

#[test]
fn a_long_line_costs_only_itself() {
    let options = limited(Limits { line_bytes: 1000, ..Limits::default() });
    let long = "x".repeat(300_000);
    let (profiles, outcome) = read_with(format!("a;b 1\n{long}\na;c 1\n"), &options);
    assert_eq!(folded(&profiles[0]), ["a;b 1", "a;c 1"]);
    assert!(outcome.unwrap().warnings[0].contains("line 2 is over the limit of 1000 B"));
    assert!(read_with(long, &options).1.unwrap_err().is_limit());
}

#[test]
fn the_encoding_is_guessed_wherever_the_first_sign_of_it_is() {
    use encoding_rs::{GBK, SHIFT_JIS, UTF_8, WINDOWS_1251, WINDOWS_1252};
    for (encoding, line) in [
        (WINDOWS_1252, "main;générer 1"),
        (WINDOWS_1252, "main;Grüße;cafés 1"),
        (SHIFT_JIS, "main;スレッド表 1"),
        (WINDOWS_1251, "main;обработка_заказа 1"),
        (GBK, "main;处理订单的线程 1"),
        (UTF_8, "main;générer;スレッド表 1"),
    ] {
        // The middle one puts the word across the end of a buffer.
        for before in [0, 21_844, 100_000] {
            let text = format!("{}{line}\n", "a;b 1\n".repeat(before));
            let stacks = folded(&read(encoding.encode(&text).0).0[0]);
            assert_eq!(stacks.last().unwrap(), line, "after {before} lines");
        }
    }
}

#[test]
fn a_stated_encoding_overrules_the_guess() {
    let stated = |name: &str| Options { encoding: Some(name.parse().unwrap()), ..Options::default() };
    assert_eq!(folded(&read_with("a;é 1\n", &stated("latin-1")).0[0]), ["a;Ã© 1"]);

    let wide: Vec<_> = "main;générer 1\n".repeat(3).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(error(&wide).contains("--encoding utf-16le"), "{}", error(&wide));
    assert_eq!(folded(&read_with(gzip(&wide), &stated("UTF-16LE")).0[0]), ["main;générer 3"]);
    assert!("klingon".parse::<crate::Charset>().unwrap_err().contains("klingon"));
}

#[test]
fn colours_and_no_break_spaces_are_removed() {
    assert_eq!(folded(&read("a;b 1\na;c 1\na;d 1\n\x1b[32ma\x1b[0m;b\u{a0}2\n").0[0]), ["a;b 3", "a;c 1", "a;d 1"]);
}

#[test]
fn docker_records_of_one_long_line_are_joined() {
    let name = "x".repeat(16 << 10);
    let record = |log: &str| format!("{}\n", serde_json::json!({"log": log, "stream": "stdout"}));
    let text = record("a;b 1\n") + &record(&name) + &record(";b 2\n");
    assert_eq!(folded(&read(text).0[0]), ["a;b 1".into(), format!("{name};b 2")]);
}

#[test]
fn an_unknown_file_is_an_error_only_when_it_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("notes");
    std::fs::write(&file, "Dear support,\nit broke at 5\n").unwrap();
    let read = |path| {
        let source = discover(&[path]).next().unwrap().unwrap();
        Reader::new().read_source(&source, &Options::default(), &mut |_| ControlFlow::Continue(()))
    };
    assert!(matches!(read(file.as_path()).unwrap_err().fault, Fault::Unrecognised));
    assert_eq!(read(folder.path()).unwrap().unknown, [file.display().to_string()]);
}

#[test]
fn the_receiver_can_stop_the_reading() {
    let bundle = tar(&[("a", b"a;b 1\n"), ("b", b"a;b 2\n")]);
    let outcome = Reader::new().read_stream("input", &bundle[..], &Options::default(), &mut |_| ControlFlow::Break(()));
    assert_eq!(outcome.unwrap().profiles, 1);
}
