// The rights that users and tokens can hold.

import type { Api } from "../api/client";
import { Checkbox, type FormValues } from "../ui/controls";
import { Badge } from "../ui/layout";

type Right = Api["Right"];

export const RIGHTS: Record<Right, { title: string; description: string }> = {
  edit: { title: "Edit", description: "Write drafts and try them out." },
  publish: { title: "Publish", description: "Change what customers get." },
  staff: { title: "Answer", description: "Read conversations, reply to customers and run actions." },
  manage: { title: "Manage", description: "Add people and API tokens, and read the activity log." },
};

export const getSelectedRights = ({ getAll }: FormValues): Right[] => getAll("rights") as Right[];

export function RightsField({ rights }: { rights: Right[] }) {
  return (
    <fieldset class="field">
      <legend>Allowed to</legend>
      {Object.entries(RIGHTS).map(([right, { title, description }]) => (
        <Checkbox
          key={right}
          name="rights"
          value={right}
          defaultChecked={rights.includes(right as Right)}
          label={title}
          hint={description}
        />
      ))}
    </fieldset>
  );
}

export function RightBadges({ rights }: { rights: Right[] }) {
  return (
    <span class="row wrap">
      {rights.map((right) => (
        <Badge key={right}>{RIGHTS[right].title}</Badge>
      ))}
      {rights.length === 0 && <Badge tone="warning">No access</Badge>}
    </span>
  );
}
