// Usage: dashboard.mjs CHROMIUM honest URL PROOF RESPONSE
//        dashboard.mjs CHROMIUM cheating URL SERVICE
//        dashboard.mjs CHROMIUM task URL TASK
// With ROLLCALL_SCREENSHOTS set to a folder, it also saves a picture of each page that it inspects.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";

const [executablePath, tour, url, ...args] = process.argv.slice(2);
const desktop = { width: 1200, height: 860 }, phone = { width: 320, height: 640 };
const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
const complaints = [];

async function open(options = {}) {
  const page = await (await browser.newContext({ viewport: desktop, ...options })).newPage();
  page.setDefaultTimeout(90_000);
  // A breach of the content security policy shows here too.
  page.on("console", (message) => complaints.push(`console: ${message.text()}`));
  page.on("pageerror", (error) => complaints.push(`script: ${error}`));
  page.on("dialog", (dialog) => complaints.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  await page.route((to) => to.origin !== url, (route) => complaints.push(`outside request: ${route.request().url()}`) && route.abort());
  await page.goto(url);
  return page;
}

const says = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();
const heading = (page, name) => page.getByRole("heading", { name }).first().waitFor();
const rows = (page) => page.locator(".roll li:has(.who a)");

async function navigate(page, action) {
  await Promise.all([page.waitForEvent("load"), action()]);
}
const follow = (page, name) => navigate(page, () => page.getByRole("link", { name }).first().click());
const press = (page, name) => navigate(page, () => page.getByRole("button", { name, exact: true }).click());
const tab = (page, name) => navigate(page, () => page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name }).click());

async function download(page, name) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name }).first().click()]);
  return readFileSync(await file.path(), "utf8");
}

async function drop(page, text) {
  const dataTransfer = await page.evaluateHandle((text) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], "dropped.json"));
    return transfer;
  }, text);
  await navigate(page, () => page.dispatchEvent("h1", "drop", { dataTransfer }));
}

// inspect holds a page to WCAG 2.2 AA in the light on a desktop, and in the dark on a narrow phone.
async function inspect(page, name) {
  assert.equal(await page.locator("img, body script, [onerror]").count(), 0, `${name}: a name became markup`);
  assert.ok(!(await page.content()).includes("\u202e"), `${name}: a name can reverse the text around it`);
  await page.evaluate(axe.source);
  for (const [size, viewport, colorScheme] of [["phone", phone, "dark"], ["desktop", desktop, "light"]]) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    if (process.env.ROLLCALL_SCREENSHOTS) {
      await page.screenshot({ path: join(process.env.ROLLCALL_SCREENSHOTS, `${tour}-${name}-${size}.png`), fullPage: true, caret: "initial" });
    }
    const { width, red } = await page.evaluate(() => ({
      width: document.documentElement.scrollWidth,
      red: Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]),
    }));
    if (width > viewport.width) complaints.push(`${name} on a ${size} scrolls sideways: it is ${width} pixels wide`);
    assert.equal(red < 128, colorScheme === "dark");
    const { violations, passes } = await page.evaluate(() => axe.run({ preload: false, rules: { "target-size": { enabled: true } } }));
    assert.ok(passes.some((rule) => rule.id === "color-contrast"));
    for (const v of violations) complaints.push(`${name} on a ${size}: ${v.id}: ${v.nodes[0].html.slice(0, 200)} ${v.nodes[0].failureSummary}`);
  }
}

// reach presses Tab until the focus, which must show, is on something with this text.
async function reach(page, text) {
  for (let presses = 0; presses < 60; presses++) {
    await page.keyboard.press("Tab");
    const focus = await page.evaluate(() => ({ text: document.activeElement.textContent, outline: getComputedStyle(document.activeElement).outlineStyle }));
    assert.notEqual(focus.outline, "none", `the focus does not show on ${focus.text}`);
    if (focus.text.includes(text)) return;
  }
  assert.fail(`the keyboard does not reach ${text}`);
}
async function enter(page, text) {
  await reach(page, text);
  await navigate(page, () => page.keyboard.press("Enter"));
}

async function honest(proofFile, responseFile) {
  const page = await open(), proof = readFileSync(proofFile, "utf8");
  await heading(page, "Complete: every admitted request has a record");
  for (const text of ["SIMULATED", "Complete through", "Fresh", "1 blocked"]) await says(page, text);
  await inspect(page, "overview");

  await reach(page, "Skip to the content");
  await enter(page, "Roll call");
  await reach(page, "Skip to the content");
  await page.keyboard.press("Enter");
  await enter(page, "Instance ");
  await heading(page, /^Instance [0-9a-f]+$/);
  await page.getByRole("img", { name: /In order/ }).waitFor();

  await tab(page, "Findings");
  await says(page, "No findings");
  await inspect(page, "findings");
  await tab(page, "Witnesses");
  await heading(page, "3 of 3 cosigned");
  await inspect(page, "witnesses");
  await tab(page, "Reports");
  await says(page, "signed with this monitor's key");
  await inspect(page, "reports");
  for (const kind of ["JSON", "HTML", "CSV"]) assert.match(await download(page, `Download as ${kind}`), /every one has a record/);

  await tab(page, "Check a proof");
  await inspect(page, "proof-form");
  await drop(page, proof);
  await heading(page, "Verified: this request was served (SIMULATED)");
  await says(page, "Disclosed response");
  await inspect(page, "proof");
  const forged = JSON.parse(proof);
  forged.content.response = btoa("Something else");
  await drop(page, JSON.stringify(forged));
  await heading(page, "Not verified");
  await page.setInputFiles("#proof", { name: "large.json", mimeType: "application/json", buffer: Buffer.alloc((16 << 20) + 1) });
  await page.getByRole("button", { name: "Check", exact: true }).click();
  await says(page, "over this page's limit");

  const plain = await open({ javaScriptEnabled: false });
  await heading(plain, "Complete");
  await tab(plain, "Check a proof");
  await plain.setInputFiles("#proof", proofFile);
  await plain.getByText("Also check your own copy").click();
  await plain.getByLabel("Response, exactly as received").setInputFiles(responseFile);
  await press(plain, "Check");
  await heading(plain, "Verified");

  // An open page keeps itself current, and stops looking well when it cannot.
  await tab(page, "Overview");
  const made = await page.locator("#made").textContent();
  await page.locator("#made").filter({ hasNotText: made }).waitFor();
  const colour = () => page.evaluate(() => getComputedStyle(document.querySelector(".verdict")).backgroundColor);
  const green = await colour();
  assert.deepEqual(complaints, []);
  await page.context().setOffline(true);
  await says(page, "This page shows how things stood");
  assert.notEqual(await colour(), green);
  assert.match(await page.title(), /^Out of date/);
  await page.context().setOffline(false);
  await page.locator("#outdated").waitFor({ state: "hidden" });
  assert.equal(await colour(), green);
  assert.deepEqual(complaints.splice(0).filter((c) => !c.includes("ERR_INTERNET_DISCONNECTED")), []);
}

async function cheating(service) {
  const page = await open(), shown = service.replace("\u202e", "\\u202e");
  await heading(page, "2 of 2 services need attention");
  await inspect(page, "services");
  await follow(page, "chat.example");
  await heading(page, "At most 12 requests unaccounted");
  await inspect(page, "unaccounted");

  await follow(page, "Services");
  await follow(page, shown);
  await heading(page, "Violated: a guard signed two stories");
  await says(page, "At most 263");
  assert.ok((await page.title()).includes(shown));
  await inspect(page, "overview");

  await tab(page, "Roll call");
  assert.deepEqual((await rows(page).locator(".pill").allTextContents()).slice(0, 4), ["Violation", "Lost", "Gap", "Answered"]);
  await inspect(page, "rollcall");
  await follow(page, "Next");
  await says(page, "26 to 31 of 31");
  await follow(page, "In trouble (3)");
  assert.equal(await rows(page).count(), 3);
  await page.getByRole("searchbox").fill((await rows(page).last().locator("code").textContent()).replace("Instance ", "").toUpperCase());
  await press(page, "Search");
  assert.equal(await rows(page).count(), 1);
  await says(page, /One column is \d+ (hours|day)$/);
  await enter(page, "Zoom in from");
  if (await page.getByRole("link", { name: "Zoom in from" }).count()) await follow(page, "Zoom in from");
  await says(page, "One column is one epoch");
  await follow(page, /^All$/);
  await follow(page, /^Instance/);
  await says(page, "Records missing: at most 7 unaccounted");
  await inspect(page, "instance");

  await tab(page, "Declarations");
  await says(page, "Changes since serial 1");
  await says(page, "Only asserted");
  await inspect(page, "declarations");
  await tab(page, "Reports");
  await inspect(page, "reports");

  await tab(page, "Findings");
  for (const name of ["A guard signed two stories", "A guard stopped answering", "Requests have no record"]) await heading(page, name);
  await inspect(page, "findings");
  const evidence = await download(page, "Download the evidence");
  await tab(page, "Check a proof");
  await drop(page, evidence);
  await heading(page, "Proved: a guard signed two stories");
  await inspect(page, "exhibit");
}

async function task(taskFile) {
  const page = await open();
  await tab(page, "Check a proof");
  await drop(page, readFileSync(taskFile, "utf8"));
  await heading(page, "Verified: a whole task of 10 nodes (SIMULATED)");
  await says(page.getByRole("region", { name: "Execution graph" }), '7 Call "read": STOPPED');
  await inspect(page, "graph");
}

try {
  await { honest, cheating, task }[tour](...args);
  assert.deepEqual(complaints, []);
} catch (error) {
  console.error(complaints.join("\n"));
  throw error;
} finally {
  await browser.close();
}
