// Transient success and error notifications.

import { useEffect, useState } from "preact/hooks";
import { Icon } from "./icon";

interface Toast {
  text: string;
  tone: "success" | "error";
}

const TOAST_DURATIONS_MS = { success: 4000, error: 9000 };

let toastListener: ((toast: Toast) => void) | undefined;

export const showToast = (text: string, tone: Toast["tone"] = "success"): void => toastListener?.({ text, tone });

export function ToastRegion() {
  const [activeToast, setActiveToast] = useState<Toast | undefined>(undefined);
  toastListener = setActiveToast;
  useEffect(() => {
    if (!activeToast) return;
    const timer = setTimeout(() => setActiveToast(undefined), TOAST_DURATIONS_MS[activeToast.tone]);
    return () => clearTimeout(timer);
  }, [activeToast]);
  return (
    <div class="toasts" aria-live="polite">
      {activeToast && (
        <p class={`toast ${activeToast.tone}`}>
          <Icon name={activeToast.tone === "error" ? "warning" : "done"} />
          {activeToast.text}
        </p>
      )}
    </div>
  );
}
