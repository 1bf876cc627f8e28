package main

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/hushgram/hushgram/internal/projectfile"
	"github.com/hushgram/hushgram/internal/render"
	"github.com/hushgram/hushgram/internal/system"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write results, open windows, keys and settings to one file",
		Long: `Write the core's results and open windows, hushgram.yaml, its list files and the
parties' folders to a new file. The system may be running or stopped. The file holds
every secret of those folders, so only you can read it. It needs the collector folder.`,
		Example: `  hushgram backup /backups/monday.tar.gz
  hushgram backup /backups/monday.tar.gz --core-url tls://core.example.com:4223`,
	}
	project := addProject(cmd, only("core-url", "tls-ca", "data-dir"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		home, file, err := project.open()
		if err != nil {
			return err
		}
		if err := home.WriteBackup(cmd.Context(), args[0], newLog(zerolog.WarnLevel), project.filesToBackUp(file)...); err != nil {
			return err
		}
		say("Wrote %s. It holds the project's keys, so keep it as secret as they are.", args[0])
		return nil
	}
	return cmd
}

// filesToBackUp lists the files that the project needs in order to load, and names those that a back-up cannot hold.
func (p *project) filesToBackUp(file *projectfile.Project) (files []system.File) {
	if file == nil {
		return nil
	}
	folder, _ := filepath.Abs(p.folder()) // A failure leaves every file outside, which is then said.
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat([]string{p.path()}, file.ListFiles)))) {
		absolute, _ := filepath.Abs(name)
		inside, _ := filepath.Rel(folder, absolute)
		inside = filepath.ToSlash(inside)
		if !system.CanBackUp(inside) {
			say("%s is hidden or outside the project's folder, so the back-up lacks it. Keep a copy yourself.", name)
		} else if inside != system.ProjectFile {
			files = append(files, system.File(inside))
		}
	}
	return files
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Refill an empty core from a back-up",
		Long: `Check a back-up, write the files that the project's folder lacks, and refill an
empty core: the one at --core-url, or else the one in the data folder. Run it
before "serve" or any aggregator starts. It never replaces a file or a result.
If it is interrupted, run it again. On a new machine, pass --dir with an empty folder.

Keys and metrics that were published after the back-up stay valid, as long as the
collector folder has survived. Leave the edge and Redis as they are. A key that was
destroyed since comes back to open the back-up's reports, and is destroyed again.
Live updates resume after about a minute.`,
		Example: `  hushgram restore /backups/monday.tar.gz
  hushgram restore /backups/monday.tar.gz --core-url tls://core.example.com:4223 --replicas 3`,
	}
	var format render.Format
	project := addProject(cmd, only("core-url", "tls-ca", "data-dir", "replicas", "max-stream-gb"))
	addFormat(cmd, &format)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		backup, err := system.OpenBackup(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		defer backup.Close()
		// The settings may be among the files.
		written, err := backup.RestoreFiles(project.folder())
		if err != nil {
			return err
		}
		if len(written) > 0 {
			say("Wrote %d files that the project's folder lacked.", len(written))
		}
		home, err := project.home()
		if err != nil {
			return err
		}
		manifest, err := backup.RestoreCore(cmd.Context(), home, newLog(zerolog.WarnLevel))
		if err != nil {
			return err
		}
		say("Restored the back-up of %s. Windows that were open since then may lack reports, and their results will say so.", backup.Time.UTC().Format(time.RFC3339))
		return printVersions(format, manifest)
	}
	return cmd
}
