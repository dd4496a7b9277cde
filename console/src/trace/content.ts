// Formats message content as one line of text.

import type { Api } from "../api/client";
import { parseVariant } from "./variants";

export function describeContent(content: Api["MessageContent"]): string {
  const { kind, data } = parseVariant(content);
  switch (kind) {
    case "text":
      return data;
    case "tap":
      return data.title ?? "[tapped an option]";
    case "file":
      return [`[${data.file.name ?? data.file.mime_type}]`, data.caption].filter(Boolean).join(" ");
    case "location":
      return `[location] ${[data.name, data.address].filter(Boolean).join(", ") || `${data.latitude}, ${data.longitude}`}`;
    case "spoken":
      return `[voice] ${data}`;
    case "edit":
      return `[edited] ${data}`;
    case "opened":
      return "[opened the chat]";
    case "revoked":
      return "[deleted a message]";
    default:
      return `[${typeof data === "string" ? data : kind}]`;
  }
}

export const describeAttachment = ({ kind, name }: Api["Attachment"]) =>
  name ?? (kind === "image" ? "Picture" : "Document");
