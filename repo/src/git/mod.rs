//! A repository's objects. Everything is read by its id, so no text of a profile is ever a path or a revision to git,
//! and only regular files are listed, so no symbolic link or submodule is followed.

mod history;
mod process;
mod releases;

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};
use std::path::Path;
use std::rc::Rc;

use foldhash::HashMap;

pub(crate) use self::history::{Change, Commit, History};
pub(crate) use self::process::Deadline;
use self::process::{Git, Running};
use crate::error::{RepoError, Result};
use crate::syntax::{Language, Parsed};

/// A larger source file is generated.
pub(crate) const MOST_SOURCE_BYTES: u64 = 4 << 20;
/// Of the text of the files that are kept parsed. Their tokens take several times as much.
const CACHED_BYTES: usize = 16 << 20;

/// An object's hash in full, which git gave.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectId(Rc<str>);

impl ObjectId {
    fn parse(text: &str) -> Option<Self> {
        let is_hash = [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hash.then(|| Self(text.into()))
    }

    /// `None` unless `mode` is that of a regular file.
    fn of_file(mode: &str, text: &str) -> Option<Self> {
        Self::parse(text).filter(|_| mode.starts_with("100"))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// A commit's files, by path.
pub(crate) type Tree = BTreeMap<String, ObjectId>;

/// A repository, open for one question.
pub(crate) struct Repo {
    git: Git,
    /// The folder that was given, within the repository, with its last slash. Nothing outside it is read.
    prefix: String,
    is_shallow: bool,
    objects: Option<Running>,
    parsed: HashMap<(ObjectId, Language), Rc<Parsed>>,
    parsed_bytes: usize,
}

impl Repo {
    pub(crate) fn open(path: &Path, deadline: Deadline) -> Result<Self> {
        let wrong = |cause| RepoError::NotRepository { path: path.display().to_string(), cause };
        let asked = ["rev-parse", "--absolute-git-dir", "--is-shallow-repository", "--show-prefix"];
        let answer = Git::around(path, deadline).text(&asked).map_err(|error| match error {
            RepoError::Git(cause) => wrong(cause),
            other => other,
        })?;
        let mut lines = answer.lines();
        let git_folder = lines.next().ok_or_else(|| wrong("git did not say where it is".into()))?;
        Ok(Self {
            git: Git::at(Path::new(git_folder), deadline),
            is_shallow: lines.next() == Some("true"),
            prefix: lines.next().unwrap_or_default().into(),
            objects: None,
            parsed: HashMap::default(),
            parsed_bytes: 0,
        })
    }

    pub(crate) fn deadline(&self) -> Deadline {
        self.git.deadline
    }

    /// Runs a command that takes paths last, on only the folder that was given.
    fn run_in_folder(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let folder = Some(self.prefix.as_str()).filter(|prefix| !prefix.is_empty());
        self.git.run(&[arguments, &["--"], folder.as_slice()].concat(), input)
    }

    pub(crate) fn tree(&self, commit: &ObjectId) -> Result<Tree> {
        let listing = self.run_in_folder(&["ls-tree", "-r", "-z", "--full-tree", commit.as_str()], &[])?;
        // 100644 blob 5b1f…<tab>src/main.rs
        let entry = |line: &str| {
            let (about, path) = line.split_once('\t')?;
            let id = ObjectId::of_file(about, about.rsplit(' ').next()?)?;
            Some((path.strip_prefix(&self.prefix)?.to_owned(), id))
        };
        Ok(String::from_utf8_lossy(&listing).split('\0').filter_map(entry).collect())
    }

    /// The files that have each of `words`.
    pub(crate) fn files_with(&self, commit: &ObjectId, words: &[&str]) -> Result<HashMap<String, Vec<String>>> {
        let mut arguments = vec!["grep", "--no-textconv", "--no-recurse-submodules", "--no-color", "--no-line-number"];
        arguments.extend(["--no-column", "--full-name", "-I", "-z", "-o", "-w", "-F", "-f", "-", commit.as_str()]);
        let found = self.run_in_folder(&arguments, words.join("\n").as_bytes())?;
        let (mut files, start) = (HashMap::<_, Vec<String>>::default(), format!("{}:{}", commit.as_str(), self.prefix));
        for line in String::from_utf8_lossy(&found).lines() {
            let Some((path, word)) = line.strip_prefix(&start).and_then(|rest| rest.split_once('\0')) else { continue };
            let paths = files.entry(word.to_owned()).or_default();
            if paths.last().is_none_or(|last| last != path) {
                paths.push(path.into());
            }
        }
        Ok(files)
    }

    /// `None` if it has over `most_bytes`.
    pub(crate) fn read(&mut self, id: &ObjectId, most_bytes: u64) -> Result<Option<String>> {
        let mut objects = self.objects.take().map_or_else(|| self.git.start(&["cat-file", "--batch"]), Ok)?;
        match read_object(&mut objects, id, most_bytes) {
            Ok(bytes) => {
                self.objects = Some(objects);
                Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(RepoError::Partial),
            Err(_) => Err(self.git.ended(objects)),
        }
    }

    /// `None` if the file is not source of a known language, or is too large.
    pub(crate) fn parse(&mut self, path: &str, id: &ObjectId) -> Result<Option<Rc<Parsed>>> {
        self.deadline().check()?;
        let Some(key) = Language::of_file(path).map(|language| (id.clone(), language)) else { return Ok(None) };
        if let Some(parsed) = self.parsed.get(&key) {
            return Ok(Some(parsed.clone()));
        }
        let Some(text) = self.read(id, MOST_SOURCE_BYTES)? else { return Ok(None) };
        self.parsed_bytes += text.len();
        if self.parsed_bytes > CACHED_BYTES {
            (self.parsed, self.parsed_bytes) = (HashMap::default(), text.len());
        }
        let parsed = Rc::new(Parsed::new(text, key.1));
        self.parsed.insert(key, parsed.clone());
        Ok(Some(parsed))
    }
}

// 5b1f… blob 1204<newline>the bytes<newline>, or 5b1f… missing<newline>
fn read_object(objects: &mut Running, id: &ObjectId, most_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    objects.input.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(format!("{}\n", id.as_str()).as_bytes())?;
    let mut header = String::new();
    objects.output.read_line(&mut header)?;
    let size: u64 = match header.split_whitespace().last() {
        Some("missing") => return Err(io::ErrorKind::NotFound.into()),
        size => size.and_then(|size| size.parse().ok()).ok_or(io::ErrorKind::UnexpectedEof)?,
    };
    let mut bytes = vec![0; if size <= most_bytes { size as usize } else { 0 }];
    objects.output.read_exact(&mut bytes)?;
    io::copy(&mut objects.output.by_ref().take(size - bytes.len() as u64 + 1), &mut io::sink())?;
    Ok((size <= most_bytes).then_some(bytes))
}
