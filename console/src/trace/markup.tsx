// Renders chat markup (`*bold*`, `_italic_`, `~strikethrough~`) in outbound messages.

const MARKUP_PATTERN = /(?<![\p{L}\d])([*_~])(\S|\S[^\n]{0,500}?\S)\1(?![\p{L}\d])/u;
const ELEMENTS = { "*": "b", _: "i", "~": "s" } as const;

export function ChatMarkup({ text }: { text: string }) {
  const parts = text.split(MARKUP_PATTERN);
  return (
    <>
      {parts.map((part, index) => {
        // `split` yields plain text, then the two capture groups: the delimiter and the delimited text.
        if (index % 3 === 0) return part;
        if (index % 3 === 1) return null;
        const Element = ELEMENTS[parts[index - 1] as keyof typeof ELEMENTS];
        return (
          <Element key={index}>
            <ChatMarkup text={part} />
          </Element>
        );
      })}
    </>
  );
}
