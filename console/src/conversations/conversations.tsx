// The searchable list of all conversations, newest first.

import { useEffect, useState } from "preact/hooks";
import { type Api, api, getErrorMessage, unwrapResponse } from "../api/client";
import { usePagination } from "../api/hooks";
import { appendQuery, buildHref, type Route, replaceLocation } from "../shell/route";
import { Button, Pager, SearchBox } from "../ui/controls";
import { formatCount, formatNumber } from "../ui/format";
import { EmptyState, QueryBoundary, useTitle } from "../ui/layout";
import { ConversationListItem, ConversationSplitView } from "./split-view";

const PAGE_SIZE = 50;
const SEARCH_DEBOUNCE_MS = 250;
/** Text search is a scan. After this many automatic requests, the user chooses whether to continue. */
const MAX_AUTO_REQUESTS = 10;

/** Fetches one page of search results, updating the state after each request. */
function useSearch(searchTerm: string, cursor?: string) {
  const [state, setState] = useState<{ data?: Api["SearchPage"]; error?: string; isSearching?: boolean }>({});
  const [retryCount, setRetryCount] = useState(0);
  useEffect(() => {
    const abortController = new AbortController();
    const fetchResults = async () => {
      let accumulated: Api["SearchPage"] = { results: [], scanned: 0, total: 0, next: cursor };
      let isSearching = true;
      for (let requestCount = 1; isSearching; requestCount++) {
        const query = {
          q: searchTerm,
          cursor: accumulated.next ?? undefined,
          limit: PAGE_SIZE - accumulated.results.length,
        };
        const page = await unwrapResponse(api.GET("/v1/search", { params: { query }, signal: abortController.signal }));
        const newResults = page.results.filter(
          (result) => !accumulated.results.some((existing) => existing.conversation.id === result.conversation.id),
        );
        accumulated = {
          ...page,
          results: [...accumulated.results, ...newResults],
          scanned: accumulated.scanned + page.scanned,
        };
        isSearching = !!accumulated.next && accumulated.results.length < PAGE_SIZE && requestCount < MAX_AUTO_REQUESTS;
        setState({ data: accumulated, isSearching });
      }
    };
    setState((previous) => ({ data: previous.data, isSearching: true }));
    fetchResults().catch((error) => {
      if (!abortController.signal.aborted) setState({ error: getErrorMessage(error) });
    });
    return () => abortController.abort();
  }, [searchTerm, cursor, retryCount]);
  return { ...state, reload: async () => setRetryCount(retryCount + 1) };
}

function describeResults({ results, scanned, total, next }: Api["SearchPage"], searchTerm: string): string {
  const totalText = formatCount(total, "conversation");
  if (!searchTerm) return totalText;
  const matchText = `${formatNumber(results.length)} found`;
  return next ? `${matchText}, in ${formatNumber(scanned)} of ${totalText}` : matchText;
}

export function ConversationsPage({ path: [id], query }: Route) {
  const searchTerm = query.get("q") ?? "";
  const [inputText, setInputText] = useState(searchTerm);
  const pagination = usePagination<string>(searchTerm);
  const search = useSearch(searchTerm, pagination.cursor);
  useTitle("Conversations");
  useEffect(
    () => setInputText((inputText) => (inputText.trim() === searchTerm ? inputText : searchTerm)),
    [searchTerm],
  );
  useEffect(() => {
    if (inputText.trim() === searchTerm) return;
    const timer = setTimeout(
      () => replaceLocation(appendQuery(buildHref("conversations"), { q: inputText.trim() })),
      SEARCH_DEBOUNCE_MS,
    );
    return () => clearTimeout(timer);
  }, [inputText, searchTerm]);

  const header = (
    <>
      <h1>Conversations</h1>
      <SearchBox label="Name, number or words" value={inputText} onInput={setInputText} />
    </>
  );
  return (
    <ConversationSplitView
      onChanged={search.reload}
      header={header}
      id={id}
      backHref={appendQuery(buildHref("conversations"), { q: searchTerm })}
    >
      <QueryBoundary query={search}>
        {({ results, scanned, total, next }) => (
          <>
            <p class="search-status" role="status">
              {search.isSearching && searchTerm
                ? "Searching…"
                : describeResults({ results, scanned, total, next }, searchTerm)}
            </p>
            {results.length === 0 &&
              !search.isSearching &&
              (searchTerm ? (
                <EmptyState
                  icon="search"
                  title={next ? "Nothing found yet" : "Nothing found"}
                  action={next && <Button onClick={() => pagination.goToNext(next)}>Search older conversations</Button>}
                >
                  A whole phone number finds a customer however long ago they wrote.
                </EmptyState>
              ) : (
                <EmptyState icon="chat" title="No conversations yet">
                  They appear here as soon as a customer writes.
                </EmptyState>
              ))}
            <ul class="list" aria-label="Conversations">
              {results.map(({ conversation, excerpt }) => (
                <ConversationListItem
                  key={conversation.id}
                  conversation={conversation}
                  href={appendQuery(buildHref("conversations", conversation.id), { q: searchTerm })}
                  isOpen={conversation.id === id}
                  at={excerpt?.at ?? conversation.active_at}
                  previewText={
                    excerpt?.text ?? conversation.handoff?.reason ?? conversation.customer.phone ?? undefined
                  }
                />
              ))}
            </ul>
            <Pager pagination={pagination} nextCursor={search.isSearching ? null : next} />
          </>
        )}
      </QueryBoundary>
    </ConversationSplitView>
  );
}
