"""Fetching one address, with further attempts after a failure that may pass."""

import io
import time

ATTEMPTS, SECONDS_OF_SILENCE = 3, 20.0
FIRST_PAUSE = 1.0
"""Seconds before the second attempt. Each later pause is twice as long."""
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)


class DownloadFailed(Exception):
    """The message says what the server or the network did."""


def download(url: str) -> bytes:
    """What `url` serves, fetched with a progress bar. Redirects are followed."""
    import pooch
    import requests

    downloader = pooch.HTTPDownloader(progressbar=True, timeout=SECONDS_OF_SILENCE)
    for attempt in range(ATTEMPTS):
        time.sleep(FIRST_PAUSE * 2 ** (attempt - 1) if attempt else 0)
        try:
            downloader(url, content := io.BytesIO(), None)
            return content.getvalue()
        except requests.HTTPError as error:
            response = error.response
            assert response is not None
            response.close()
            cause = f"the server answered {response.status_code} {response.reason}"
            if response.status_code not in _PASSING_STATUSES:
                raise DownloadFailed(cause) from error
        except requests.TooManyRedirects as error:
            raise DownloadFailed("the server redirects in a circle") from error
        except requests.exceptions.SSLError as error:
            raise DownloadFailed("the server's certificate is not trusted, as happens behind a login page") from error
        except requests.RequestException as error:
            stalled = isinstance(error, requests.Timeout) or "timed out" in str(error)
            cause = f"the server was silent for {SECONDS_OF_SILENCE:g} seconds" if stalled else "the connection failed"
    raise DownloadFailed(f"{cause}, in {ATTEMPTS} attempts")
