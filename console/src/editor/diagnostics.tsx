// The compiler's diagnostics, each with a link to its location and a button for its fix.

import type { Api } from "../api/client";
import { buildHref } from "../shell/route";
import { Button } from "../ui/controls";
import { formatCount, humanizeName, toSentence, truncateText } from "../ui/format";
import { Icon } from "../ui/icon";
import { InlineCodeText, type Tone } from "../ui/layout";
import { formatFixLabel } from "./lint";

type Diagnostic = Api["EditorDiagnostic"];

const SEVERITY_TONES: Record<Api["Severity"], Tone> = { error: "error", warning: "warning", note: "neutral" };
const MAX_VISIBLE_DIAGNOSTICS = 50;

interface DiagnosticListProps {
  name: string;
  diagnostics: Diagnostic[];
  onSelect?: (diagnostic: Diagnostic) => void;
  onFix?: (diagnostic: Diagnostic) => void;
}

export function DiagnosticList({ name, diagnostics, onSelect, onFix }: DiagnosticListProps) {
  const renderRow = (diagnostic: Diagnostic, index: number) => {
    const { procedure, severity, message, help, step, line, fix } = diagnostic;
    const locationLabel = step ? `Step ${step}` : `Line ${line}`;
    const isInCurrentProcedure = procedure === name;
    return (
      <li key={index} class={`diagnostic ${SEVERITY_TONES[severity]}`}>
        <Icon name={severity === "note" ? "info" : "warning"} />
        {isInCurrentProcedure && onSelect ? (
          <button type="button" class="diagnostic-location" onClick={() => onSelect(diagnostic)}>
            {locationLabel}
          </button>
        ) : (
          <a class="diagnostic-location" href={buildHref("procedures", procedure)}>
            {locationLabel}
            {!isInCurrentProcedure && ` of ${humanizeName(procedure)}`}
          </a>
        )}
        <p class="grow">
          <span class="visually-hidden">{severity}: </span>
          <InlineCodeText text={toSentence(message)} />{" "}
          {help && (
            <span class="muted">
              <InlineCodeText text={toSentence(help)} />
            </span>
          )}
        </p>
        {fix && isInCurrentProcedure && onFix && (
          <Button onClick={() => onFix(diagnostic)}>{truncateText(formatFixLabel(fix), 36)}</Button>
        )}
      </li>
    );
  };
  return (
    <ul class="diagnostic-list" aria-label="Problems">
      {diagnostics.length === 0 && (
        <li class="diagnostic success">
          <Icon name="done" />
          <p class="muted">No problems</p>
        </li>
      )}
      {diagnostics.slice(0, MAX_VISIBLE_DIAGNOSTICS).map(renderRow)}
      {diagnostics.length > MAX_VISIBLE_DIAGNOSTICS && (
        <li class="diagnostic muted">
          and {formatCount(diagnostics.length - MAX_VISIBLE_DIAGNOSTICS, "more problem")}
        </li>
      )}
    </ul>
  );
}
