// Light or dark: the system's choice, until the user makes their own.

import { Cell } from "./cell";

const KEY = "tepui-theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export const isDark = new Cell(false);

function apply(): void {
  const theme = localStorage.getItem(KEY) ?? (system.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  isDark.set(theme === "dark");
}

export function toggleTheme(): void {
  localStorage.setItem(KEY, isDark.value ? "light" : "dark");
  apply();
}

/** A colour of the style sheet, for a canvas. */
export function themed(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

system.addEventListener("change", apply);
apply();
