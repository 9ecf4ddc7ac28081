use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use tempfile::TempDir;

use super::{Project, question, subjects};
use crate::git::{Deadline, Repo};
use crate::{RepoError, trace};

const SOURCE: &str = "def price(item):\n    return item * 1\n";
const BASE: &str = "price|cart.py|2 2\nother 100";
const HEAD: &str = "price|cart.py|2 20\nother 100";

fn planted() -> Project {
    let project = Project::with(&[("cart.py", SOURCE)]);
    project.edit("Planted", "cart.py", "* 1", "* 9");
    project.commit("Later");
    project
}

#[test]
fn a_release_is_found_as_people_name_it() {
    let project = planted();
    let [first, second, third] = ["main~2", "main~1", "main"].map(|name| project.git(&["rev-parse", name]));
    for (tag, commit) in
        [("checkout-1.4", &second), ("v1.4", &first), ("billing/v1.5", &first), ("v2", &first), ("2.0", &third)]
    {
        project.git(&["tag", tag, commit]);
    }
    let repo = Repo::open(project.path(), Deadline::after(Duration::from_secs(60))).unwrap();
    let resolve = |release: &str| repo.resolve(release, "checkout", &mut Vec::new()).map(|id| id.as_str().to_owned());
    let short = &third[..10];
    for (release, commit) in [
        ("1.0", &first),
        ("1.0.0", &first),
        ("checkout-1.0", &first),
        ("1.0+build7", &first),
        ("1.4", &second),
        ("v1.4", &first),
        (short, &third),
        (&format!("1.4+{short}"), &third),
        (&format!("v1.0-2-g{short}-dirty"), &third),
        ("HEAD", &third),
    ] {
        assert_eq!(resolve(release).as_ref(), Ok(commit), "{release}");
    }
    for (release, cause) in [
        ("1.5", "other services: billing/v1.5"),
        ("2.0.0", "could be any of"),
        ("1.4+abcdef1", "no tag or commit"),
        ("main~1", "no tag or commit"),
        ("--all", "no tag or commit"),
        (":/Planted", "no tag or commit"),
    ] {
        let error = resolve(release).unwrap_err().to_string();
        assert!(error.contains(cause), "{release}: {error}");
    }
}

#[test]
fn only_committed_regular_files_within_the_folder_are_read() {
    let outside = TempDir::new().unwrap();
    let secret = outside.path().join("secret.py");
    fs::write(&secret, "def price(item):\n    return 'secret'\n").unwrap();
    let project =
        Project::with(&[("app/other.py", ""), ("sibling/secret.py", "def price(item):\n    return 'secret'\n")]);
    symlink(&secret, project.path().join("app/secret.py")).unwrap();
    project.commit("Link");
    project.write("app/other.py", "def price(item):\n    return 'secret'\n");
    for file in
        [secret.to_str().unwrap(), "secret.py", "../sibling/secret.py", ":(top)sibling/secret.py", "other.py", ""]
    {
        let samples = format!("price|{file}|2 1");
        let trace = trace(Some(&project.path().join("app")), &question("price", &samples, &samples));
        assert_eq!((&trace.file, &trace.error), (&None, &None), "{file}");
        assert!(trace.lines.iter().all(|line| line.text.is_empty()));
    }
}

#[test]
fn no_program_that_the_repository_names_is_run() {
    let project = planted();
    project.write(".gitattributes", "* diff=own filter=own\n");
    project.commit("Attributes");
    let (program, mark) = (project.path().join("program"), project.path().join("ran"));
    fs::write(&program, format!("#!/bin/sh\ntouch {}\n", mark.display())).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    for key in
        ["core.fsmonitor", "core.pager", "diff.external", "diff.own.textconv", "filter.own.smudge", "gpg.program"]
    {
        project.git(&["config", key, program.to_str().unwrap()]);
    }
    assert_eq!(subjects(&project.compare("price", "price 2\nother 9", "price 9\nother 9")), ["Planted"]);
    assert!(!mark.exists());
}

#[test]
fn a_shallow_or_partial_clone_says_what_it_lacks_and_fetches_nothing() {
    let project = planted();
    project.git(&["config", "uploadpack.allowFilter", "true"]);
    let (url, clones) = (format!("file://{}", project.path().display()), TempDir::new().unwrap());
    let clone = |name: &str, option: &str| {
        let path = clones.path().join(name);
        project.git(&["clone", "-q", "--bare", option, &url, path.to_str().unwrap()]);
        path
    };
    let asked = question("price", BASE, HEAD);
    assert_eq!(subjects(&trace(Some(&clone("whole", "--no-local")), &asked)), ["Planted"]);

    let shallow = clone("shallow", "--depth=1");
    let traced = trace(Some(&shallow), &asked);
    assert!(traced.error.unwrap().contains("--unshallow") && traced.lines.len() == 2);
    project.git(&["-C", shallow.to_str().unwrap(), "fetch", "-q", "--depth=1", "origin", "tag", "v1.0"]);
    let traced = trace(Some(&shallow), &asked);
    assert!(
        traced.commits_searched.is_none() && traced.notes.iter().any(|note| note.contains("shallow")),
        "{traced:?}"
    );

    let partial = clone("partial", "--filter=blob:none");
    let packs = || fs::read_dir(partial.join("objects/pack")).unwrap().count();
    let before = packs();
    assert_eq!(trace(Some(&partial), &asked).error, Some(RepoError::Partial.to_string()));
    assert_eq!(packs(), before);
}

#[test]
fn samples_of_other_source_are_not_put_on_lines() {
    let traced = planted().compare("price", BASE, &HEAD.replace("|2 ", "|70 "));
    assert!(traced.notes.iter().any(|note| note.contains("built from another commit")), "{:?}", traced.notes);
    assert!(traced.lines.iter().all(|line| line.total_share.is_none()));
}

#[test]
fn the_deadline_ends_a_search() {
    let error = Repo::open(planted().path(), Deadline::after(Duration::ZERO)).err();
    assert_eq!(error, Some(RepoError::TooSlow(Duration::ZERO)));
}
