// Stands in for the page while the server wants a token.

import { useEffect, useRef } from "preact/hooks";

import { setToken, token } from "../api";
import { refresh } from "../load";
import { useParams } from "../route";

export function TokenForm() {
  const [text, remember] = [useRef<HTMLInputElement>(null), useRef<HTMLInputElement>(null)];
  const { tenant } = useParams();
  useEffect(() => text.current?.focus(), []);
  const onSubmit = (event: Event) => {
    event.preventDefault();
    setToken(text.current?.value.trim() ?? null, remember.current?.checked);
    refresh();
  };
  return (
    <form class="panel token" onSubmit={onSubmit}>
      <h2>This server needs a token</h2>
      <p>
        Give one that it was started with, as <code>--read-token</code> or <code>--admin-token</code>. It never becomes
        part of a link.
      </p>
      {token.value && (
        <p class="worse" role="alert">
          The last token was refused{tenant && ` for the tenant ${tenant}`}.
        </p>
      )}
      <input ref={text} type="password" aria-label="Token" placeholder="Token" required pattern="\s*[!-~]+\s*" />
      <label>
        <input ref={remember} type="checkbox" /> Remember it in this browser
      </label>
      <button class="primary">Continue</button>
    </form>
  );
}
