// Small controls that take a choice or some text.

import { useEffect, useLayoutEffect, useState } from "preact/hooks";

type Option = readonly [value: string, label: string];

interface ChoiceProps {
  label: string;
  value: string;
  options: readonly Option[];
  onChange: (value: string) => void;
}

export function Select({ label, value, options, onChange }: ChoiceProps) {
  const all = options.some(([known]) => known === value) ? options : [...options, [value, value] as const];
  return (
    <select aria-label={label} title={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
      {all.map(([each, text]) => (
        <option key={each} value={each}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function Switch({ label, value, options, onChange }: ChoiceProps) {
  return (
    <div class="switch" role="group" aria-label={label}>
      {options.map(([each, text]) => (
        <button key={each} aria-pressed={each === value} onClick={() => onChange(each)}>
          {text}
        </button>
      ))}
    </div>
  );
}

/** Text being edited, which starts again whenever `value` changes. */
export function useDraft(value: string): [string, (draft: string) => void] {
  const [draft, setDraft] = useState(value);
  useLayoutEffect(() => setDraft(value), [value]);
  return [draft, setDraft];
}

interface FieldProps {
  label: string;
  value: string;
  placeholder?: string;
  onChange: (value: string) => void;
}

/** Reports its text on Enter, or on losing the focus. */
export function Field({ label, value, placeholder, onChange }: FieldProps) {
  const [draft, setDraft] = useDraft(value);
  const report = ({ value: text }: HTMLInputElement) => text.trim() !== value && onChange(text.trim());
  return (
    <input
      aria-label={label}
      title={label}
      placeholder={placeholder ?? label}
      spellcheck={false}
      value={draft}
      onInput={(event) => setDraft(event.currentTarget.value)}
      onBlur={(event) => report(event.currentTarget)}
      onKeyDown={(event) => event.key === "Enter" && report(event.currentTarget)}
    />
  );
}

const TYPING_PAUSE_MILLISECONDS = 200;

/** Reports its text when the typing pauses. The / key goes here. */
export function Search({ label, value, onChange }: FieldProps) {
  const [draft, setDraft] = useDraft(value);
  useEffect(() => {
    if (draft === value) return;
    const timer = setTimeout(() => onChange(draft), TYPING_PAUSE_MILLISECONDS);
    return () => clearTimeout(timer);
  }, [draft, value]);
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={`${label}  /`}
      spellcheck={false}
      value={draft}
      onInput={(event) => setDraft(event.currentTarget.value)}
    />
  );
}
