// An incident's threads in groups, from its cause down to its last victims.

import { largest } from "../../collections";
import { Badge, Meter, Name } from "../../components/marks";
import { Panel } from "../../components/Panel";
import { counted, number } from "../../format";
import type { IncidentRow, IncidentStep } from "../../generated";
import type { Thread } from "./data";
import { StackListing } from "./StackListing";

function titleOf({ part }: IncidentStep, hasHolders: boolean): string {
  if (part === "affected") return hasHolders ? "waiting for them" : "cause";
  return { holder: "holding", likely_holder: "probably holding", behind: "held up in turn" }[part];
}

interface StepProps {
  step: IncidentStep;
  title: string;
  isCause: boolean;
  most: number;
  example: Thread | undefined;
}

function Step({ step: { threads, requests, site, doing, name }, title, isCause, most, example }: StepProps) {
  const summary = (
    <>
      <Badge word={title} tone={isCause ? "bad" : "plain"} />
      <Meter share={threads / most}>
        <b>{counted(threads, "thread")}</b>
      </Meter>
      <span class="grow">
        {site && <Name name={site} />}
        {[
          doing,
          name ?? "in other places",
          requests > 0 && `${requests === threads ? "all" : number(requests)} serving requests`,
        ]
          .filter(Boolean)
          .join(" · ")}
      </span>
    </>
  );
  return (
    <li>
      {example ? (
        <details class="group" open={isCause}>
          <summary>{summary}</summary>
          <StackListing thread={example} />
        </details>
      ) : (
        <div class="summary">{summary}</div>
      )}
    </li>
  );
}

export function Chain({ incident: { steps, kind, name }, threads }: { incident: IncidentRow; threads: Thread[] }) {
  if (steps.length === 0) return null;
  const hasHolders = steps.some(({ part }) => part === "holder" || part === "likely_holder");
  const most = largest(steps, (step) => step.threads);
  const waitsForAnother = kind === "contention" || kind === "resource_pool_exhausted";
  return (
    <Panel title="From cause to victims" hint={`${kind.replaceAll("_", " ")}: ${name ?? ""}`}>
      <ol class="chain">
        {steps.map((step, at) => (
          <Step
            step={step}
            title={waitsForAnother && !hasHolders && step.part === "affected" ? "waiting" : titleOf(step, hasHolders)}
            isCause={at === 0}
            most={most}
            example={threads.find((thread) => thread.thread_id === step.thread_id)}
          />
        ))}
      </ol>
    </Panel>
  );
}
