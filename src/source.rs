//! What a question is asked of: files, a store or a server. Files go into a store in memory, so all
//! three answer the same SQL.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono_tz::Tz;
use tepui_ingest::{Charset, HeapDumps, HostFiles, Options};
use tepui_query::{Answer, Engine, EngineConfig, Limits, Sql, literal};
use tepui_render::rows::Rows;
use tepui_schemas::rows::Row;
use tepui_schemas::{Key, Labels, Matcher, Selector};
use tepui_server::Token;
use tepui_store::{Store, WINDOW, plain_build_id};
use tepui_symbols::SymbolTable;
use url::Url;

use crate::binaries::{by_build_id, each_table, fetch_missing};
use crate::client::Client;
use crate::commands::options;
use crate::commands::tenants::TenantArg;
use crate::config::ConfigFile;
use crate::exit::{Status, usage};
use crate::files::{Purpose, read_into};
use crate::output::{self, note};

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct SourceArgs {
    /// Files, folders or archives; - is standard input
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
    /// Read a store: a folder, or a bucket and prefix after s3://, gs:// or az://
    #[arg(long)]
    store: Option<String>,
    /// Ask a server
    #[arg(long, value_name = "URL", value_parser = options::web_address)]
    server: Option<Url>,
    /// The server's read token
    #[arg(long)]
    token: Option<Token>,
    #[command(flatten)]
    pub(crate) tenant: TenantArg,
    /// Narrow the data, as in service=checkout,from=-1h
    #[arg(long = "where", value_name = "SELECTOR")]
    selector: Option<Selector>,
    /// The zone of times that files print without one, such as Europe/Paris [default: this host's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<Tz>,
    /// The encoding of text files, such as latin1 or utf-16le [default: guessed]
    #[arg(long, value_name = "NAME")]
    encoding: Option<Charset>,
    /// The type of samples in files: given to those that state none, and picked from the others [default: cpu]
    #[arg(long = "type", value_name = "TYPE")]
    sample_type: Option<String>,
    /// For files: a binary or debug file that names their native frames, or a folder of them; may be repeated
    #[arg(long, value_name = "FILE")]
    symbols: Vec<PathBuf>,
    /// For files: debuginfod servers to ask for the symbols of native code [default: none]
    #[arg(long, value_name = "URLS", value_delimiter = ',', value_parser = options::web_address)]
    debuginfod: Vec<Url>,
    /// Print each query on standard error
    #[arg(long)]
    show_sql: bool,
    /// Of queries on files or a store. A person's own questions have none.
    #[arg(skip)]
    limits: Option<Limits>,
    /// Each query reads a store's newest commit. Otherwise all read it as it was when it was opened.
    #[arg(skip)]
    pub(crate) follows_store: bool,
    /// Only the stacks of one type will be looked at: the one that is picked, or else the default.
    #[arg(skip)]
    is_for_one_type: bool,
}

enum Backend {
    Local(Engine),
    Remote(Client),
}

pub(crate) struct Source {
    backend: Backend,
    /// The `--where` option. A command puts it into the selectors of its queries.
    pub(crate) selector: Selector,
    /// An error if some file could not be read. The others still answer.
    pub(crate) status: Status,
    pub(crate) show_sql: bool,
    noted: RefCell<Vec<String>>,
}

impl SourceArgs {
    /// Paths win over a store or server from a variable or the file, as they do when clap sees them.
    pub(crate) fn put_path_first(&mut self, path: PathBuf) {
        self.paths.insert(0, path);
        (self.store, self.server) = (None, None);
    }

    /// For a command that stays, and answers another program's queries.
    pub(crate) fn serving(self, limits: Limits) -> Self {
        Self { limits: Some(limits), follows_store: true, ..self }
    }

    /// For a command that shows the samples of one type and nothing else, so that files may be read in part.
    pub(crate) fn for_one_type(self) -> Self {
        Self { is_for_one_type: true, ..self }
    }

    /// The type that the answer is sure to be of, if the files have it. Any other condition could leave `cpu` with no
    /// samples, and the answer to another type.
    fn asked_type(&self) -> Option<String> {
        let Some(selector) = self.selector.as_ref().filter(|selector| !selector.is_empty()) else {
            return Some(self.sample_type.as_deref().unwrap_or("cpu").into());
        };
        let on_type = selector.matchers().iter().find(|matcher| *matcher.key() == Key::Type)?;
        on_type.equals().map(String::from)
    }

    pub(crate) async fn open(&self, file: &ConfigFile) -> anyhow::Result<Source> {
        self.open_labelled(&[(&self.paths, Labels::default())], file).await
    }

    /// Reads each set of paths with its own labels, in place of `self.paths`.
    pub(crate) async fn open_labelled(
        &self,
        sets: &[(&[PathBuf], Labels)],
        file: &ConfigFile,
    ) -> anyhow::Result<Source> {
        let limits = self.limits.unwrap_or(Limits::NONE);
        let local = |store| Engine::new(store, EngineConfig { app_frames: file.app_frames.clone(), limits });
        let mut status = Status::Done;
        let backend = match (self.paths.is_empty(), &self.store, &self.server) {
            (false, None, None) => {
                if let Some(path) = self.paths.iter().find(|path| is_store(path)) {
                    return Err(usage(format!("{0} is a store; give it as --store {0}", path.display())));
                }
                let (store, host_files) = (Store::in_memory(), HostFiles::with_binaries(by_build_id(&self.symbols)));
                for (paths, labels) in sets {
                    let options = Options {
                        labels: labels.clone(),
                        sample_type: self.sample_type.clone(),
                        asked_type: self.asked_type().filter(|_| self.is_for_one_type),
                        timezone: self.timezone,
                        encoding: self.encoding,
                        heap_dumps: HeapDumps::SummaryAndThreads,
                        host_files: Some(host_files.clone()),
                        ..Options::default()
                    };
                    let (summary, _) = read_into(&store, paths, &options, WINDOW, Purpose::Asking).await?;
                    anyhow::ensure!(summary.files > 0, "nothing could be read");
                    status = status.max(summary.status());
                }
                status = status.max(self.add_symbols(&store).await?);
                Backend::Local(local(store)?)
            }
            (true, Some(location), None) => {
                let (store, snapshot) = self.tenant.open_with_snapshot(location).await?;
                Backend::Local(if self.follows_store { local(store)? } else { local(store)?.as_of(snapshot) })
            }
            (true, None, Some(url)) => {
                Backend::Remote(Client::new(url.clone(), self.token.clone())?.for_tenant(self.tenant.tenant.as_ref()))
            }
            (true, None, None) => return Err(usage("give files to read, or --store, or --server")),
            _ => return Err(usage("give only one of: files to read, --store, --server")),
        };
        if self.paths.is_empty() && !self.symbols.is_empty() {
            note("note: --symbols is only for files; `tepui symbols add` names the frames in a store or a server");
        }
        let selector = self.selector.clone().unwrap_or_default();
        let mut source = Source { backend, selector, status, show_sql: self.show_sql, noted: RefCell::default() };
        self.pick_type(&mut source).await?;
        Ok(source)
    }

    async fn add_symbols(&self, store: &Store) -> anyhow::Result<Status> {
        let mut added = Status::Done;
        if !self.symbols.is_empty() {
            let (wanted, mut is_used) = (store.build_ids_without_lines().await?, false);
            let keep = async |_: &Path, table: SymbolTable| {
                is_used |= wanted.contains(&plain_build_id(table.build_id()));
                Ok(store.add_symbols(table.build_id(), table.detail(), table.encode()).await?)
            };
            added = each_table(&self.symbols, keep).await?;
            if !is_used {
                note("note: no frame that still lacks a name or a line is of a build that --symbols gives");
            }
        }
        // The answer's notes say what is still unnamed.
        Ok(added.max(fetch_missing(store, &self.debuginfod, |_, _| {}).await?))
    }

    /// A recording states several types, and whoever names one with `--type` means that one.
    async fn pick_type(&self, source: &mut Source) -> anyhow::Result<()> {
        let Some(name) = self.sample_type.as_deref().filter(|_| !source.selector.mentions(&Key::Type)) else {
            return Ok(());
        };
        if self.paths.is_empty() {
            note(format!("note: --type is only for files; --where type={name} picks stored samples"));
            return Ok(());
        }
        let picked = Matcher::equal(Key::Type, name);
        let sql = format!("SELECT type FROM measure({})", literal(Selector::default().with(picked.clone())));
        if source.sql().query(&sql).await?.rows.is_empty() {
            note(format!("note: --type changes nothing here: the files state their own types, and none is {name}"));
        } else {
            source.selector = source.selector.clone().with(picked);
        }
        Ok(())
    }
}

fn is_store(path: &Path) -> bool {
    let has = |folder| path.join(folder).is_dir();
    has("commits") && (has("records") || has("tenants"))
}

impl Source {
    pub(crate) fn remote(client: Client) -> Self {
        let (selector, noted) = (Selector::default(), RefCell::default());
        Self { backend: Backend::Remote(client), selector, status: Status::Done, show_sql: false, noted }
    }

    pub(crate) fn server(&self) -> Option<&Client> {
        if let Backend::Remote(client) = &self.backend { Some(client) } else { None }
    }

    /// Answers SQL quietly, and without `--where`.
    pub(crate) fn sql(&self) -> Arc<dyn Sql> {
        self.sql_within(&Selector::default())
    }

    /// Answers SQL quietly, from only what `selector` picks.
    pub(crate) fn sql_within(&self, selector: &Selector) -> Arc<dyn Sql> {
        match &self.backend {
            Backend::Local(engine) => Arc::new(engine.within(selector)),
            Backend::Remote(client) => Arc::new(client.within(selector)),
        }
    }

    /// Runs a query, and prints each of its notes that has not been printed yet.
    pub(crate) async fn query(&self, sql: &str) -> anyhow::Result<Rows> {
        self.query_within(&Selector::default(), sql).await
    }

    pub(crate) async fn query_within(&self, selector: &Selector, sql: &str) -> anyhow::Result<Rows> {
        let answer = self.ask(selector, sql).await?;
        self.print_notes(&answer.notes);
        Ok(output::rows(answer))
    }

    /// As [`Source::query`], for a query whose rows are `Wanted`.
    pub(crate) async fn rows<Wanted: Row>(&self, sql: &str) -> anyhow::Result<Vec<Wanted>> {
        let answer = self.ask(&Selector::default(), sql).await?.typed()?;
        self.print_notes(&answer.notes);
        Ok(answer.rows)
    }

    /// Leaves the notes to the caller.
    pub(crate) async fn ask(&self, selector: &Selector, sql: &str) -> anyhow::Result<Answer> {
        if self.show_sql {
            output::note_lines(&format!("{sql};"));
        }
        Ok(self.sql_within(selector).query(sql).await?)
    }

    pub(crate) fn print_notes(&self, notes: &[String]) {
        let mut noted = self.noted.borrow_mut();
        for text in notes {
            if !noted.contains(text) {
                note(format!("note: {text}"));
                noted.push(text.clone());
            }
        }
    }
}
