// What stands above every view.

import type { JSX } from "preact";
import { seesAll } from "../../api/rights";
import { signOut } from "../../api/token";
import { now, outage, server } from "../../live/connection";
import { IconButton, ThemeButton } from "../../ui/controls";
import { moment, sentence } from "../../ui/format";
import { Icon } from "../../ui/icons";
import { Badge, Logo, Notice } from "../../ui/widgets";
import { href, route } from "../route";
import { Keys } from "./keys";
import { VIEWS } from "./views";

export function TopBar(): JSX.Element {
  const caller = server.value;
  const scope = caller && !seesAll(caller) ? Object.keys(caller.queueRoles).sort().join(", ") : "";
  return (
    <div class="bar">
      <a href={href("cluster")} title={caller && `Berth ${caller.version}`}>
        <Logo />
      </a>
      <nav aria-label="Views">
        {VIEWS.map(({ name, title, icon }) => (
          <a key={name} href={href(name)} aria-current={route.value.view === name && "page"}>
            <Icon name={icon} />
            {title}
          </a>
        ))}
      </nav>
      <span role="status">
        {outage.value ? (
          <Badge tone="warning">Reconnecting</Badge>
        ) : (
          caller && <Badge tone="good">Live</Badge>
        )}
      </span>
      {caller && (
        <span class="caller" title={scope}>
          {caller.user}{" "}
          <span class="muted">
            {caller.role}
            {scope && ` in ${scope}`}
          </span>
        </span>
      )}
      <Keys />
      <ThemeButton />
      <IconButton icon="leave" label="Sign out" onClick={() => signOut()} />
    </div>
  );
}

export function Banners(): JSX.Element | null {
  const caller = server.value;
  if (!caller) return null;
  const { backend, problem, configProblem, bridgeProblems, webhookProblems } = caller;
  return (
    <div class="banners">
      {backend === "simulated" && (
        <Notice tone="accent">
          <strong>Simulated cluster.</strong> The scheduler is real, but these nodes, GPUs and jobs
          are not.
        </Notice>
      )}
      {outage.value && (
        <Notice tone="warning">
          <strong>Reconnecting.</strong> {sentence(outage.value.message)} This is how things stood
          at {moment(now.value, now.value, true)}.
        </Notice>
      )}
      {problem && (
        <Notice tone="bad">
          <strong>No job can start.</strong> {sentence(problem)}
        </Notice>
      )}
      {configProblem && (
        <Notice tone="warning">
          <strong>The config file was refused.</strong> {configProblem}
        </Notice>
      )}
      {[...bridgeProblems, ...webhookProblems].slice(0, 3).map((text) => (
        <Notice key={text} tone="warning">
          {sentence(text)}
        </Notice>
      ))}
    </div>
  );
}
