// The frame around every page: navigation, the theme, the tenant, the token and dropped files.

import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/components.css";
import "./styles/pages.css";

import { type FunctionComponent, render } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";

import { messageOf, needsToken, setToken, token } from "./api";
import { useCell } from "./cell";
import { DroppedFiles, DropZone, FileButton } from "./components/Drop";
import { Empty, Loaded } from "./components/Panel";
import { TenantPicker } from "./components/TenantPicker";
import { TokenForm } from "./components/TokenForm";
import { refresh, useRows } from "./load";
import { Compare } from "./pages/Compare";
import { Dump } from "./pages/Dump";
import { Explore } from "./pages/Explore";
import { Fleet } from "./pages/Fleet";
import { Locks } from "./pages/Locks";
import { Memory } from "./pages/Memory";
import { Reports } from "./pages/Reports";
import { Sql } from "./pages/Sql";
import { home, href, route } from "./route";
import { ALL_TIME, DefaultFrom } from "./scope";
import { without } from "./selector";
import { table } from "./sql";
import { isDark, toggleTheme } from "./theme";

const RECENT = "-24h";

const OF_SAMPLES = ["type", "unit", "idle", "stack"];

/** One with a `parent` has no place in the navigation. The keys in `ignores` are left behind on the way to a page. */
const PAGES = new Map<string, { title: string; View: FunctionComponent; parent?: string; ignores?: string[] }>([
  ["fleet", { title: "Fleet", View: Fleet }],
  ["explore", { title: "Explore", View: Explore }],
  ["compare", { title: "Compare", View: Compare, ignores: ["release", "file"] }],
  ["locks", { title: "Locks", View: Locks, ignores: [...OF_SAMPLES, "file"] }],
  ["dump", { title: "Thread dump", View: Dump, parent: "locks" }],
  ["memory", { title: "Memory", View: Memory, ignores: [...OF_SAMPLES, "file", "state", "thread"] }],
  ["reports", { title: "Reports", View: Reports }],
  ["sql", { title: "SQL", View: Sql }],
]);

function Header() {
  const { page, params } = useCell(route);
  const current = PAGES.get(page)?.parent ?? page;
  const theme = useCell(isDark) ? "Light theme" : "Dark theme";
  const forget = () => {
    setToken(null);
    refresh();
  };
  return (
    <header class="top">
      <a class="brand" href={home()}>
        <img src="icon.svg" alt="" width={22} height={22} /> Tepui
      </a>
      <nav aria-label="Pages">
        {[...PAGES]
          .filter(([, { parent }]) => !parent)
          .map(([name, { title, ignores = [] }]) => (
            <a
              href={href(name, { q: name === "fleet" ? "" : without(params.q ?? "", ...ignores) })}
              aria-current={name === current ? "page" : undefined}
            >
              {title}
            </a>
          ))}
      </nav>
      <TenantPicker />
      <FileButton>Analyse a file…</FileButton>
      {useCell(token) && (
        <button class="quiet" onClick={forget}>
          Forget token
        </button>
      )}
      <button class="quiet" onClick={toggleTheme}>
        {theme}
      </button>
    </header>
  );
}

function Page({ name, files }: { name: string; files: string | undefined }) {
  const [failure] = useErrorBoundary() as [unknown, unknown];
  // A live fleet opens on the last day. Files and old stores open on all that they have.
  const recent = useRows(table("profiles").pick("time").limit(1), `from=${RECENT}`);
  const page = PAGES.get(name);
  useEffect(() => {
    document.title = `${page?.title ?? "Not found"} · Tepui`;
    scrollTo(0, 0);
  }, []);
  if (failure) return <Empty>This page could not be drawn: {messageOf(failure)}</Empty>;
  if (!page) return <Empty>There is no page called “{name}”.</Empty>;
  return (
    <Loaded from={{ ...recent, data: recent.data && { isLive: recent.data.length > 0 && !files } }}>
      {({ isLive }) => (
        <DefaultFrom.Provider value={isLive && name !== "compare" ? RECENT : ALL_TIME}>
          <div class="page">
            <h1>{page.title}</h1>
            <page.View />
          </div>
        </DefaultFrom.Provider>
      )}
    </Loaded>
  );
}

function App() {
  const { page, params } = useCell(route);
  return (
    <>
      <Header />
      <main>
        {useCell(needsToken) ? (
          <TokenForm />
        ) : (
          <>
            <DroppedFiles />
            <Page key={`${page} ${params.tenant ?? ""} ${params.files ?? ""}`} name={page} files={params.files} />
          </>
        )}
      </main>
      <DropZone />
    </>
  );
}

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, select, .editor");
  const box = document.querySelector<HTMLElement>("[type=search]") ?? document.querySelector("[role=combobox]");
  if (event.key !== "/" || isTyping || !box) return;
  event.preventDefault();
  box.focus();
});

render(<App />, document.getElementById("app") ?? document.body);
