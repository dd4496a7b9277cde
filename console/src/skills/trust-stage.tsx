// The trust stages, with a skill's current stage and progress.

import type { Api } from "../api/client";
import { formatCount } from "../ui/format";
import type { Tone } from "../ui/layout";

export const STAGES: Record<Api["TrustStage"], { title: string; tone: Tone; description: string }> = {
  learning: { title: "Learning", tone: "neutral", description: "A person approves, edits or rejects each action." },
  trusted: { title: "Trusted", tone: "info", description: "It runs without proposals, and procedures can use it." },
  second_nature: {
    title: "Second nature",
    tone: "success",
    description: "It can also start by itself, on a schedule or an event.",
  },
};

export function TrustStageIndicator({
  skill: { stage, streak, runs_to_next_stage: remainingRuns },
}: {
  skill: Api["SkillView"];
}) {
  return (
    <ol class="trust-stages">
      {Object.entries(STAGES).map(([name, { title, description }]) => (
        <li key={name} aria-current={name === stage ? "step" : undefined}>
          <strong>{title}</strong>
          <small>{description}</small>
          {name === stage && (
            <p>
              {formatCount(streak, "clean run")} in a row{remainingRuns != null && `, ${remainingRuns} more to move up`}
            </p>
          )}
          {name === stage && remainingRuns != null && (
            <progress value={streak} max={streak + remainingRuns} aria-label="Towards the next stage" />
          )}
        </li>
      ))}
    </ol>
  );
}
