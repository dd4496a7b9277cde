// Modal dialogs built on the native `<dialog>` element, which traps and restores focus.

import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button, type ButtonVariant, Form, type FormProps } from "./controls";
import type { IconName } from "./icon";

interface DialogProps {
  title: string;
  isWide?: boolean;
  /** If omitted, the dialog cannot be dismissed. */
  onClose?: () => void;
  children: ComponentChildren;
}

export function Dialog({ title, isWide, onClose, children }: DialogProps) {
  const dialogRef = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const dialog = dialogRef.current;
    dialog?.showModal();
    return () => dialog?.close();
  }, []);
  const handleClose = () => {
    if (onClose) onClose();
    else dialogRef.current?.showModal();
  };
  return (
    <dialog ref={dialogRef} class={isWide ? "wide" : ""} aria-labelledby={id} onClose={handleClose}>
      <h2 id={id}>{title}</h2>
      <div class="stack">{children}</div>
      {onClose && (
        <span class="dialog-close">
          <Button variant="ghost" icon="close" label="Close" onClick={onClose} />
        </span>
      )}
    </dialog>
  );
}

interface FormDialogButtonProps extends Omit<FormProps, "onCancel"> {
  /** The text of the button that opens the dialog. */
  buttonText: string;
  buttonVariant?: ButtonVariant;
  /** An accessible name that distinguishes buttons with the same `buttonText`. */
  buttonLabel?: string;
  icon?: IconName;
  disabled?: boolean;
  title: string;
  isWide?: boolean;
}

/** A button that opens a form in a dialog. The dialog closes when `onSubmit` resolves. */
export function FormDialogButton({
  buttonText,
  buttonVariant,
  buttonLabel,
  icon,
  disabled,
  title,
  isWide,
  onSubmit,
  ...formProps
}: FormDialogButtonProps) {
  const [isOpen, setIsOpen] = useState(false);
  const closeDialog = () => setIsOpen(false);
  return (
    <>
      <Button
        variant={buttonVariant}
        icon={icon}
        label={buttonLabel}
        disabled={disabled}
        onClick={() => setIsOpen(true)}
      >
        {buttonText}
      </Button>
      {isOpen && (
        <Dialog title={title} isWide={isWide} onClose={closeDialog}>
          <Form
            {...formProps}
            onCancel={closeDialog}
            onSubmit={(formValues) => onSubmit(formValues).then(closeDialog)}
          />
        </Dialog>
      )}
    </>
  );
}
