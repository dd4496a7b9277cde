// Saves a trial or a customer conversation as a regression case.

import { useState } from "preact/hooks";
import { type Api, api, unwrapResponse } from "../api/client";
import { AsyncButton, Field, Form, type FormValues, TextField } from "../ui/controls";
import { Dialog } from "../ui/dialog";
import { showToast } from "../ui/toast";

interface SaveCaseButtonProps {
  disabled?: boolean;
  proposeCase: () => Promise<Api["ExportCaseResponse"]>;
  /** The drafts to run the case against. Defaults to the published procedures. */
  drafts?: Pick<Api["SaveCaseRequest"], "procedure" | "with">;
}

export function SaveCaseButton({ disabled, proposeCase, drafts }: SaveCaseButtonProps) {
  const [proposedCase, setProposedCase] = useState<Api["ExportCaseResponse"] | undefined>(undefined);
  const closeDialog = () => setProposedCase(undefined);
  const saveCase = async (formValues: FormValues) => {
    const name = formValues.getText("name");
    const text = formValues.getText("text").replace(/^Case:.*/m, () => `Case: ${name}`);
    const { results } = await unwrapResponse(api.POST("/v1/cases", { body: { name, text, ...drafts } }));
    const isPassing = results.every((result) => result.status === "passed");
    showToast(
      isPassing ? "Saved. It passes, and is run before each publish." : "Saved. It does not pass yet.",
      isPassing ? "success" : "error",
    );
    closeDialog();
  };
  return (
    <>
      <AsyncButton icon="shield" disabled={disabled} action={() => proposeCase().then(setProposedCase)}>
        Save as a test
      </AsyncButton>
      {proposedCase && (
        <Dialog isWide title="Save as a test" onClose={closeDialog}>
          <p class="muted">
            Under each message, write what the procedure should do, such as “path: refund 4-6” or “waits: confirmation”,
            and remove the lines that you leave blank. They are not filled in for you, since what happened may be the
            mistake.
          </p>
          <Form submitLabel="Save" onSubmit={saveCase} onCancel={closeDialog}>
            <Field label="Name" name="name" required autocomplete="off" placeholder="A damaged item is refunded" />
            <TextField
              label="The test"
              name="text"
              class="code-block"
              rows={14}
              required
              spellcheck={false}
              defaultValue={proposedCase.text}
              hint="Personal values have stand-ins. Read it through for any that are left."
            />
          </Form>
        </Dialog>
      )}
    </>
  );
}
