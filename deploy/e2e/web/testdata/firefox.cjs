// Opens each view that standard input lists in Firefox, and fails if one lacks its text or throws an error.

const [puppeteerPath, executablePath, link] = process.argv.slice(2);

async function main() {
  const views = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
  const browser = await require(puppeteerPath).launch({ browser: "firefox", executablePath, timeout: 90_000 });
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(90_000);
    page.on("pageerror", (error) => {
      console.error(error);
      process.exitCode = 1;
    });
    await page.goto(link);
    for (const { Address, Selector, Text } of views) {
      await page.evaluate(
        (address, selector, text) =>
          new Promise((resolve) => {
            location.hash = address;
            setInterval(() => document.querySelector(selector)?.innerText.includes(text) && resolve(), 50);
          }),
        Address,
        Selector,
        Text,
      );
    }
  } finally {
    await browser.close();
  }
}

main();
