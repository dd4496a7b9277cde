// A syntax reference dialog for new authors.

import { useState } from "preact/hooks";
import { Button } from "../ui/controls";
import { Dialog } from "../ui/dialog";
import { Badge } from "../ui/layout";
import { COST_TAGS, TEST_TAGS } from "./decorations";

const SYNTAX_EXAMPLES = {
  'Phrases: "refund", "money back"': "What customers say to start it. When: describes that in a sentence.",
  '"Thanks for waiting."': "Quoted text is sent word for word. Other text is put in your business’s voice.",
  '"Which day?"  /ask date @day': "Asks, and keeps the answer as @day.",
  "/read … and /write …": "Look something up, or change it. The customer is asked before a change.",
  "If @order.total is over 100:": "The indented lines under it happen only then. Otherwise: covers the rest.",
  "/handoff large refund": "Passes the conversation to the inbox, with that reason.",
  "> Check with finance.": "A note for your team. It is never sent.",
};

const KEYBOARD_SHORTCUTS = {
  "/ and @": "Actions, and the variables that you can use here",
  Enter: "The next step. Later steps are renumbered.",
  "Shift Enter": "Another line in the same step",
  F8: "The next problem",
  "Ctrl or ⌘ .": "Apply the fix for this line",
  "Ctrl or ⌘ F": "Find and replace",
};

function DefinitionList({ terms }: { terms: Record<string, string> }) {
  return (
    <dl class="values">
      {Object.entries(terms).map(([term, description]) => (
        <div key={term}>
          <dt>
            <code>{term}</code>
          </dt>
          <dd>{description}</dd>
        </div>
      ))}
    </dl>
  );
}

export function SyntaxHelp() {
  const [isOpen, setIsOpen] = useState(false);
  return (
    <>
      <Button variant="ghost" icon="question" label="How to write a procedure" onClick={() => setIsOpen(true)} />
      {isOpen && (
        <Dialog isWide title="How to write a procedure" onClose={() => setIsOpen(false)}>
          <DefinitionList terms={SYNTAX_EXAMPLES} />
          <h3>What the tags mean</h3>
          <dl class="values">
            {[...Object.values(TEST_TAGS), ...Object.values(COST_TAGS)].map(({ text, tone, description }) => (
              <div key={text}>
                <dt>
                  <Badge tone={tone}>{text}</Badge>
                </dt>
                <dd>{description}</dd>
              </div>
            ))}
          </dl>
          <h3>Keys</h3>
          <DefinitionList terms={KEYBOARD_SHORTCUTS} />
        </Dialog>
      )}
    </>
  );
}
